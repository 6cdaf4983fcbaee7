"""Simulations of a whole fleet, which run the real coordinator and clients over a real broker."""
