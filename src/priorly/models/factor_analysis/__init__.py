"""Probabilistic PCA and factor analysis, with the rank inferred."""
