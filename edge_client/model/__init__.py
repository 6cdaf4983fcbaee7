"""The navigation agent: its tensors and its equations."""
