"""The methods that a robot accepts from a coordinator. Each is one module with a `start` function."""

METHODS = ("pfednavi", "fedavg", "local")
