"""Detecting that a model no longer fits its water."""

__all__ = ["assessment", "detectors"]
