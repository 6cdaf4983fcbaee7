"""Readers of the map formats that have waypoints and lanes of their own, one module for each."""
