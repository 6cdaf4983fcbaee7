"""A run's rounds. Start reading at `machine`, which has every transition."""
