"""Checks of the probe itself, which need no model."""
