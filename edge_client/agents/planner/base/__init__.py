"""The base model that the package ships: its weights, and the graphs that were traced from them.

`python -m scripts.build_base` rebuilds these files.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from safetensors.numpy import load

from shared.weights import Weights

WEIGHTS_FILE = "weights.safetensors"  # as float16


def base_weights() -> Weights:
    return {name: values.astype(np.float32) for name, values in load(_read(WEIGHTS_FILE)).items()}


def base_graph(name: str) -> bytes:
    return _read(f"{name}.onnx")


@cache
def _read(name: str) -> bytes:
    return files(__package__).joinpath(name).read_bytes()
