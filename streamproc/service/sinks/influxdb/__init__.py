"""InfluxDB, as a view of the store."""
