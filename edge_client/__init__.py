"""All that runs on a robot."""
