"""Stores a graph's matrices in 8 bits, and multiplies by them in integers."""

import tempfile
from pathlib import Path

import onnx


def quantize(graph: bytes) -> bytes:
    from onnxruntime.quantization import QuantType, quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "int8.onnx")
        quantize_dynamic(onnx.load_from_string(graph), out, per_channel=True, weight_type=QuantType.QUInt8)
        return out.read_bytes()
