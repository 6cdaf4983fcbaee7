"""Reaching an MQTT broker: its address, our credentials and topics, and a link that heals itself."""
