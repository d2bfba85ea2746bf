"""From the broker to the stations: messages are committed first, and acknowledged afterwards."""

__all__ = ["consumer", "embedded_broker", "handler", "overflow", "subscription"]
