"""Tables, plots and pages that present a fit."""
