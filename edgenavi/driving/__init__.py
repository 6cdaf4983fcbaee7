"""What `export`, `run` and `policy serve` do."""
