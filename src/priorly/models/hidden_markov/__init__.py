"""Hidden Markov models, on the emissions that mixtures use."""
