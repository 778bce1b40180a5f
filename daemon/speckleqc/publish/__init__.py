"""Results and status on MQTT."""
