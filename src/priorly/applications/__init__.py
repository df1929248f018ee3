"""Recipes on the models: images, genetics, mapping, speech and translation."""
