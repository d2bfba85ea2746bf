"""From the broker to the stations: messages are committed first, and acknowledged afterwards."""
