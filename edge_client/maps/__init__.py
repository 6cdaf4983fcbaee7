"""Makes a site from what a robot already has: a map file, or a recording of one drive."""
