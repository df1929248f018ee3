"""Spoken words from recordings, with a hidden Markov model for each word."""
