"""Reads a data folder: graphs, annotations and captions."""
