"""Exact Bayes for one distribution: conjugate updates, streams and empirical priors."""
