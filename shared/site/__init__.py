"""The site: its one type (`model`), the one store of its files (`store`), and the edits to it (`edits`)."""
