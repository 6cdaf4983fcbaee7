"""Reports of runs and comparisons, as an HTML page or as TensorBoard events."""
