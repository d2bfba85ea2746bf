"""Parsers for the dates and times in files."""

__all__ = ["file_times", "parsing", "row_times"]
