"""Laplace's method, importance sampling, variational Bayes and bridge sampling."""
