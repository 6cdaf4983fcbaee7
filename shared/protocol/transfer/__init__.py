"""Moves models and updates over a link that may lose, repeat or reorder messages."""
