"""MQTT connections, shared by the service, the gateway and the simulators."""
