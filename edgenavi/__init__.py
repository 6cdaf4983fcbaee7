"""Personalized federated learning of vision-language navigation."""
