"""Experiments on research data: simulated fleets, comparisons of methods, and their reports."""
