"""Estimators, a subpackage for each family."""
