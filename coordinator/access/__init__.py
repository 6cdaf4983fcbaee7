"""A run's accounts on the broker, and the topics that each may use."""
