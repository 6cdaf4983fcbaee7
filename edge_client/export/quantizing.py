"""Stores a graph's matrices in 8 bits, and multiplies by them in integers."""

import tempfile
from pathlib import Path

import onnx

from edge_client.runtime.sessions import import_onnxruntime


def quantize(graph: bytes) -> bytes:
    import_onnxruntime()
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic

    with tempfile.TemporaryDirectory(prefix="edgenavi-") as folder:
        traced, folded, out = (Path(folder, f"{name}.onnx") for name in ("traced", "folded", "int8"))
        traced.write_bytes(graph)
        quant_pre_process(traced, folded, skip_symbolic_shape=True)
        # Unsigned on both sides: a signed product saturates on x86 processors without VNNI.
        quantize_dynamic(
            folded,
            out,
            op_types_to_quantize=["MatMul", "LSTM", "Gather"],
            nodes_to_exclude=_picks_from_inputs(onnx.load(folded).graph),
            per_channel=True,
            weight_type=QuantType.QUInt8,
        )
        return out.read_bytes()


def _picks_from_inputs(graph: onnx.GraphProto) -> list[str]:
    """Only the word embedding's lookup reads weights; quantizing the others would just add noise."""
    weights = {tensor.name for tensor in graph.initializer}
    return [node.name for node in graph.node if node.op_type == "Gather" and node.input[0] not in weights]
