"""An image encoder that is simple enough to work out by hand."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from edge_client.runtime.bundle import IMAGE, Bundle
from shared.settings.choices import changed


def with_colour_encoder(bundle):
    """The bundle as one that takes pictures, and its encoder in numpy: a projection of the mean colour."""
    projection = np.random.default_rng(0).random((3, bundle.settings.features.width), np.float32) / 765
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["pictures"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("ReduceMean", ["floats"], ["colour"], axes=[1, 2], keepdims=0),
            helper.make_node("MatMul", ["colour", "projection"], ["features"]),
        ],
        "colour",
        [helper.make_tensor_value_info("pictures", TensorProto.UINT8, ["n", "height", "width", 3])],
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["n", projection.shape[1]])],
        [numpy_helper.from_array(projection, "projection")],
    )
    encoder = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    settings = changed(bundle.settings, {"features.kind": "image"})
    return (
        Bundle(settings, {**bundle.graphs, IMAGE: encoder.SerializeToString()}),
        lambda pictures: pictures[..., :3].mean((1, 2)) @ projection,
    )
