"""Detecting that a model no longer fits its water."""
