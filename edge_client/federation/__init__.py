"""The robot's side of the protocol."""
