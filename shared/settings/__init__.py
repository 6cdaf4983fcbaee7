"""The settings of a run: their schema, a user's choices, and the schedules that they describe."""
