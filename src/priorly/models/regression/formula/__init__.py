"""From a formula and a table to the arrays of a regression. Nothing is ever evaluated as code."""
