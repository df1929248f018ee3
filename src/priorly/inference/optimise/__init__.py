"""Newton's method, L-BFGS, coordinate ascent and the search over a model's size."""
