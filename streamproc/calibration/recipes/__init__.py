"""The recipes, with one family to a file. `calibration.recipe` defines a recipe and lists them all."""
