"""Discrete Bayesian networks: exact queries, and learning from a table."""
