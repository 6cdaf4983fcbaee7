"""The settings of a run: their schema, the presets, and how a user's choices are laid over them."""
