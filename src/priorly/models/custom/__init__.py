"""A model written as a Python function."""
