"""Compare models, choose actions and check beliefs, through the verbs that every model has."""
