"""Gaussian processes: covariance functions, their hyperparameters, and the two estimators."""
