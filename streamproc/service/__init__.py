"""The long-running service: MQTT in, the store, and the sinks out."""
