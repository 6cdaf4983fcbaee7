"""A whole fleet on one machine or a cluster: the real coordinator and clients, over a real broker."""
