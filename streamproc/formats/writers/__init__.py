"""The files that streamproc writes."""

__all__ = ["csv_tables", "export_tables", "output", "short_decimals"]
