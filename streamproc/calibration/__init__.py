"""Recipes, validation, the model file, and compiling a model to a scorer."""
