"""Converts between stored arrays and torch's tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor

from shared.weights import Weights


def as_tensors(weights: Weights, device: torch.device | str = "cpu") -> dict[str, Tensor]:
    """Returns copies, so that training never changes the arrays that it was given."""
    return {name: torch.tensor(values, device=device) for name, values in weights.items()}


def as_arrays(tensors: Mapping[str, Tensor]) -> Weights:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
