"""What any long-running program needs: MQTT, worker pools, systemd, configuration files and the folder lock."""
