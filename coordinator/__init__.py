"""Rounds, aggregation and the store of a run. It knows tensors and layers, not navigation."""
