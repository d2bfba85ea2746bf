"""The files that streamproc writes."""
