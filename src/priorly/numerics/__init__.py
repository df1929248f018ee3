"""Vector maths, linear algebra, random streams, and the one place that configures Numba."""
