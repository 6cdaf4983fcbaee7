"""Finds out what is installed, and what is wrong between this machine and a broker."""
