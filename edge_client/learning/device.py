"""Prepares torch for training."""

import torch

from shared.errors import InputError


def open_device(name: str) -> torch.device:
    """Returns the named device, and limits torch to one thread.

    Results depend on the number of threads, and models this small gain little from more.
    """
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"--device {name}: choose cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: torch sees {torch.cuda.device_count()} CUDA devices here")
    torch.set_num_threads(1)
    return device
