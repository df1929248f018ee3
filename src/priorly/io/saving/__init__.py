"""Saved models: the archive, the declared state, and a migration for each older format."""
