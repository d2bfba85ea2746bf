"""The state of the service and of its stations."""
