"""Sparse dictionaries that find their own number of atoms."""
