"""Dates and times as files spell them."""
