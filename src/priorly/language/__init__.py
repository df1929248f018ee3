"""Turns a user's function into a target: a tracer, a flat tape, and one interpreter."""
