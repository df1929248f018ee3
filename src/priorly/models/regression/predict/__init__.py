"""Posterior predictive distributions."""
