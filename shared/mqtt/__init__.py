"""The MQTT client: a broker's address, credentials, a fleet's topics, and a link that reconnects."""
