"""From weights to a bundle that is known to act as they do."""

from pathlib import Path

import numpy as np

from edge_client.export.checking import largest_difference
from edge_client.export.quantizing import quantize
from edge_client.export.tracing import trace_graphs
from edge_client.model.agent import Agent, as_tensors
from edge_client.model.place_memory import MEMORY_TABLE
from edge_client.model.tensors import tensor_shapes
from edge_client.runtime.bundle import IMAGE, Bundle, write_bundle
from edge_client.runtime.network import Network
from shared.errors import EdgenaviError, InputError
from shared.settings.schema import Settings
from shared.weights import Weights

_TOLERANCE, _INT8_TOLERANCE = 1e-3, 0.25  # in an action's probability


def export_bundle(
    settings: Settings, weights: Weights, out: Path, int8: bool = False, image_encoder: bytes | None = None
) -> Bundle:
    """`image_encoder` is an ONNX graph from `pictures` to `features`."""
    bundle = make_bundle(settings, weights, int8, image_encoder)
    write_bundle(out, bundle)
    return bundle


def make_bundle(
    settings: Settings, weights: Weights, int8: bool = False, image_encoder: bytes | None = None
) -> Bundle:
    shapes = {name: values.shape for name, values in weights.items() if name != MEMORY_TABLE}
    if shapes != tensor_shapes(settings):
        raise InputError("the weights do not have the shapes that their settings describe")
    if broken := [name for name, values in weights.items() if not np.isfinite(values).all()]:
        raise InputError(f"the weights cannot be exported: {broken[0]} holds NaN or infinities")
    agent = Agent(settings, as_tensors(weights))
    graphs = trace_graphs(agent)
    _check(agent, graphs, _TOLERANCE, "this version of torch or onnxruntime may be at fault")
    if int8:
        graphs = {role: quantize(graph) for role, graph in graphs.items()}
        _check(agent, graphs, _INT8_TOLERANCE, "export without --int8")
    return Bundle(settings, graphs | ({IMAGE: image_encoder} if image_encoder else {}), int8)


def _check(agent: Agent, graphs: dict[str, bytes], tolerance: float, advice: str) -> None:
    difference = largest_difference(agent, Network(graphs))
    if not difference <= tolerance:
        raise EdgenaviError(
            f"the exported policy differs from the torch model by {difference:.2g} in a probability, "
            f"above the limit of {tolerance}, so nothing was written; {advice}"
        )
