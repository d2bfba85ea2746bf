"""The recipes, one to a file. `calibration.recipe` says what one is."""
