"""Writes an encoder as one ONNX graph with its preprocessing, so a robot needs no torch and no pillow."""

import numpy as np
import onnx
import torch
from PIL import Image

from edge_client.export.tracing import trace
from edge_client.runtime.sessions import open_session
from edge_client.vision.encoder import Encoder, Preprocessing
from shared.errors import EdgenaviError, InputError
from sim_bridges.camera import HEIGHT, WIDTH

_OPSET = 18  # the first whose Resize filters as pillow's does
_MAX_BYTES = 2**31 - 2**24  # of one protobuf message
_TOLERANCE = 0.02  # of the features' length; the two resizers round some bytes differently

_PREPARE = """
<ir_version: {ir_version}, opset_import: ["" : {opset}]>
prepare (uint8[N, height, width, 3] pictures) => (float[N, 3, {size}, {size}] pixels)
<int64[2] side_axes = {{2, 3}}, int64 two = {{2}}, int64[2] size = {{{size}, {size}}},
 int64[2] resized = {{{resized}, {resized}}},
 float[3, 1, 1] gain = {{{gain}}}, float[3, 1, 1] offset = {{{offset}}}>
{{
    planes = Transpose <perm = [0, 3, 1, 2]> (pictures)
    sides = Shape <start = 2> (planes)
    scaled_side = {scaled_side} (sides)
    products = Mul (sides, resized)
    new_sides = Div (products, scaled_side)
    counts = Shape <end = 2> (planes)
    new_shape = Concat <axis = 0> (counts, new_sides)
    small = Resize <mode = "{mode}", antialias = 1, cubic_coeff_a = -0.5, exclude_outside = 1>
        (planes, , , new_shape)
    spare = Sub (new_sides, size)
    starts = Div (spare, two)
    ends = Add (starts, size)
    cropped = Slice (small, starts, ends, side_axes)
    values = Cast <to = 1> (cropped)
    amplified = Mul (values, gain)
    pixels = Add (amplified, offset)
}}
"""


def trace_encoder(encoder: Encoder) -> bytes:
    if sum(weight.nbytes for weight in encoder.parameters()) > _MAX_BYTES:
        raise InputError(f"--encoder {encoder.name}: is larger than the 2 GB that an ONNX graph can hold")
    network = onnx.compose.add_prefix(_network(encoder), "network/", rename_outputs=False)
    prepare = _preparation(encoder.preprocessing, network.ir_version)
    merged = onnx.compose.merge_models(prepare, network, [("pixels", "network/pixels")])
    graph: bytes = merged.SerializeToString()
    _check(encoder, graph)
    return graph


def _network(encoder: Encoder) -> onnx.ModelProto:
    size, free_axes = encoder.preprocessing.size, {"pixels": {0: "N"}, "features": {0: "N"}}
    graph = trace(encoder, {"pixels": torch.zeros(2, 3, size, size)}, ["features"], free_axes, _OPSET)
    return onnx.load_from_string(graph)


def _preparation(preprocessing: Preprocessing, ir_version: int) -> onnx.ModelProto:
    text = _PREPARE.format(
        ir_version=ir_version,
        opset=_OPSET,
        size=preprocessing.size,
        resized=preprocessing.resized,
        scaled_side="ReduceMin" if preprocessing.keeps_aspect else "Identity",
        mode="cubic" if preprocessing.is_bicubic else "linear",
        gain=", ".join(f"{value:.9e}" for value in preprocessing.gain),
        offset=", ".join(f"{value:.9e}" for value in preprocessing.offset),
    )
    return onnx.parser.parse_model(text)


def _check(encoder: Encoder, graph: bytes) -> None:
    """Raises unless the graph agrees with pillow and torch, which made the features for training."""
    colours = np.random.default_rng(0).integers(0, 256, (3, 9, 12, 3), np.uint8)
    pictures = [Image.fromarray(each).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST) for each in colours]
    expected = encoder.encode(encoder.preprocessing.apply(pictures))
    (features,) = open_session(graph, threads=0).run(["features"], {"pictures": np.array(pictures)})
    difference = np.linalg.norm(features - expected) / np.linalg.norm(expected)
    if not difference <= _TOLERANCE:
        raise EdgenaviError(
            f"the exported encoder differs from the torch one by {difference:.1%}, so nothing was written; "
            "this version of transformers, torch or onnxruntime may be at fault"
        )
