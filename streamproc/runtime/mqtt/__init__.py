"""MQTT connections, shared by the service, the gateway and the simulators."""

__all__ = ["broker", "connection", "publisher", "settings"]
