"""What an agent sees in each view: caption features and image features."""
