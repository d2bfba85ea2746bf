"""The alarms that a station raises from its frames."""
