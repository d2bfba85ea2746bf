"""The fault drill: real gateways, Mosquitto, service and InfluxDB under seeded faults, and then an audit."""
