"""Operators' commands, and the way by which they reach the store's one writer."""
