"""Markov chain and sequential Monte Carlo, and their convergence diagnostics."""
