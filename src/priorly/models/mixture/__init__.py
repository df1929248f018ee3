"""Mixtures that find their own number of clusters."""
