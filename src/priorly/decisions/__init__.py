"""Compare models, choose actions and check beliefs, through the methods that every model has."""
