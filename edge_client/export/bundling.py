"""Makes a bundle from weights, and checks that it acts as they do."""

from pathlib import Path

import numpy as np

from edge_client.agents import agent_for
from edge_client.export.quantizing import quantize
from edge_client.runtime.bundle import IMAGE, Bundle, Origin, write_bundle
from edge_client.runtime.snapshots import SiteSnapshot
from shared.errors import EdgenaviError, InputError
from shared.settings.schema import Settings
from shared.weights import Weights, layer_of

_TOLERANCE, _INT8_TOLERANCE = 1e-3, 0.25  # in an action's probability


def export_bundle(
    settings: Settings,
    weights: Weights,
    out: Path,
    int8: bool = False,
    image_encoder: bytes | None = None,
    origin: Origin | None = None,
    site: SiteSnapshot | None = None,
) -> Bundle:
    """Makes a bundle and writes it. `image_encoder` is an ONNX graph from `pictures` to `features`."""
    bundle = make_bundle(settings, weights, int8, image_encoder, origin, site)
    write_bundle(out, bundle)
    return bundle


def make_bundle(
    settings: Settings,
    weights: Weights,
    int8: bool = False,
    image_encoder: bytes | None = None,
    origin: Origin | None = None,
    site: SiteSnapshot | None = None,
) -> Bundle:
    agent = agent_for(settings)
    shapes = {name: w.shape for name, w in weights.items() if layer_of(name) not in agent.private_layers}
    if shapes != agent.tensor_shapes():
        raise InputError("the weights do not have the shapes that their settings describe")
    if broken := [name for name, values in weights.items() if not np.isfinite(values).all()]:
        raise InputError(f"the weights cannot be exported: {broken[0]} holds NaN or infinities")
    exported = agent.export(weights)
    graphs = dict(exported.graphs)
    _check(
        exported.largest_difference(graphs),
        _TOLERANCE,
        "this version of torch or onnxruntime may be at fault",
    )
    if int8:
        graphs = {name: quantize(graph, exported.before_int8) for name, graph in graphs.items()}
        _check(exported.largest_difference(graphs), _INT8_TOLERANCE, "export without --int8")
    graphs |= {IMAGE: image_encoder} if image_encoder else {}
    return Bundle(
        settings, graphs, int8, exported.files, (origin or Origin()).stamped(), site or SiteSnapshot()
    )


def _check(difference: float, tolerance: float, advice: str) -> None:
    if not difference <= tolerance:
        raise EdgenaviError(
            f"the exported policy differs from the torch model by {difference:.2g} in a probability, "
            f"above the limit of {tolerance}, so nothing was written; {advice}"
        )
