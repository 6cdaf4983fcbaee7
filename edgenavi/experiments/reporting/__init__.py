"""Pages, pictures and TensorBoard events of runs and comparisons."""
