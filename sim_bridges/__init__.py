"""The worlds that an agent moves in, and the readers that load them."""
