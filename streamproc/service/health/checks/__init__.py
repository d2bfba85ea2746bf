"""The alarms that the service judges by its clock, its store or its machine: one to a file."""
