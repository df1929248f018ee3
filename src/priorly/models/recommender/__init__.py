"""A recommender: Bayesian matrix factorisation of ratings."""
