"""Readers of lab sheets."""
