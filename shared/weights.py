"""Model weights as named float32 tensors. The part of a name before the first dot is its layer."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Weights = dict[str, Floats]

WORD_LAYER = "word_embedding"  # An agent that has a row for each word keeps the rows in this layer.


def layer_of(tensor_name: str) -> str:
    return tensor_name.partition(".")[0]


def layers_of(weights: Mapping[str, object]) -> list[str]:
    """Returns the layers that have a tensor here, in order of first appearance."""
    return list(dict.fromkeys(map(layer_of, weights)))
