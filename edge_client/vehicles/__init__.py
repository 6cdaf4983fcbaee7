"""Sending plans to a VDA 5050 vehicle. `vehicle.Vehicle` does the I/O; the rest has none, and no clock."""
