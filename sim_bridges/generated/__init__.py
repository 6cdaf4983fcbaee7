"""Made-up houses with instructions, for the demo and for tests. They need no download."""
