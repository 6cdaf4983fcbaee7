"""Generates houses with captions and instructions, for the demo and for tests, with no download."""
