"""Aggregation, which checks the robots' updates, combines them by a rule, and steps the model."""
