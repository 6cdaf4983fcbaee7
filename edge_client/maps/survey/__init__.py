"""Makes a site, or its captions, from a ROS 2 bag. The bag is streamed: memory grows with the building."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when huggingface_hub is imported
