"""Prepares torch for training."""

import ctypes
import platform
from functools import cache

import torch

from shared.errors import InputError

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's parameters


def open_device(name: str) -> torch.device:
    """One thread, since results depend on the count, and models this small gain little from more."""
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"--device {name}: choose cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(f"--device {name}: torch sees {torch.cuda.device_count()} CUDA devices here")
    torch.set_num_threads(1)
    _keep_freed_memory()
    return device


@cache
def _keep_freed_memory() -> None:
    """glibc would hand a batch's memory back to the kernel, and the next batch would fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        mallopt(_TRIM_THRESHOLD, 512 << 20)
