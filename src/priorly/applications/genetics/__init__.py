"""Genome-wide association: a mixed-model scan, then credible sets by region."""
