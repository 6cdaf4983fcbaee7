"""A run folder: the database that commits it, the models, and the spool of updates."""
