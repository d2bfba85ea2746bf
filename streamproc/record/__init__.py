"""Series derived from the published readings: revisions and summaries."""
