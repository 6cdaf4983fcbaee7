"""Who may use a run's broker, and for which topics."""
