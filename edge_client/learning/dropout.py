"""Dropout whose masks are slices of one long mask, since drawing them anew costs more than the model does."""

import numpy as np
import torch
from torch import Tensor

_STARTS = 1 << 18  # the places at which a slice may start


def dropout(values: Tensor, rate: float, random: np.random.Generator) -> Tensor:
    return values if rate == 0 else values * dropout_mask(values, rate, random)


def dropout_mask(values: Tensor, rate: float, random: np.random.Generator) -> Tensor:
    count, start = values.numel(), int(random.integers(_STARTS))
    mask = _long_mask(rate, -(-count // _STARTS) * _STARTS + _STARTS, values.device)
    return mask[start : start + count].view(values.shape)


_longest: dict[tuple[float, torch.device], Tensor] = {}


def _long_mask(rate: float, length: int, device: torch.device) -> Tensor:
    """Returns a cached mask of at least this length.

    A longer mask begins with the shorter one, so results do not depend on what ran before.
    """
    mask = _longest.get((rate, device))
    if mask is None or len(mask) < length:
        kept = np.random.default_rng(0).random(length, np.float32) >= rate
        mask = _longest[rate, device] = torch.from_numpy(kept / np.float32(1 - rate)).to(device)
    return mask
