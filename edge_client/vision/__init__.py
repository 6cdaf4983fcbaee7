"""Turns pictures into the features of views, with a pretrained image encoder."""

import os

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read when huggingface_hub is imported
