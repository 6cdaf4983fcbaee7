"""Turns trained weights into a bundle."""
