"""Sparse regression: a few effects among many columns."""
