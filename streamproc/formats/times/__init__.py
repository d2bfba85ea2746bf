"""Parsers for the dates and times in files."""
