"""The long-running service: MQTT in, the store, InfluxDB out."""
