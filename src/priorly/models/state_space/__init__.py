"""Linear-Gaussian state-space models, and forecasts from parts that add up."""
