"""Checks of the probe itself, which need no model."""

__all__ = ["checks", "correction", "probe", "recheck", "visits"]
