"""The terms of a linear predictor: their design, their prior, and their rule for new levels."""
