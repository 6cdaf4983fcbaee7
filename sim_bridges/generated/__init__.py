"""Generates houses with captions and instructions, for tests and benchmarks, with no download."""
