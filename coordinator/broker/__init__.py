"""The MQTT broker that runs inside our own process, for those who have none."""
