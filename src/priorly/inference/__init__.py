"""Engines on arrays, and their diagnostics and results."""
