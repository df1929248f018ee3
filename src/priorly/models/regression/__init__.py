"""Linear, generalised and grouped regression."""
