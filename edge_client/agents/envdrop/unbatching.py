"""Removes the operations on the batch axis from an ONNX graph that serves one agent.

At this size a node costs more to dispatch than to compute. Each rule keeps the result as it is, and leaves
alone what it does not recognize, so a change to the model can cost speed here but not correctness.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper


def unbatch(graph: bytes) -> bytes:
    model = onnx.load_from_string(graph)
    rewriter = _Rewriter(onnx.shape_inference.infer_shapes(model, data_prop=True).graph)
    nodes = rewriter.rewritten([output.name for output in model.graph.output])
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self._traced = list(graph.node)
        self._producers = {name: node for node in graph.node for name in node.output}
        self._shapes = {  # 0 for a free axis
            value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info)
        }
        self._nodes: list[NodeProto] = []

    def rewritten(self, outputs: list[str]) -> list[NodeProto]:
        for node in self._traced:
            if result := self._known_size(node) or self._row_product(node) or self._mean_of_rows(node):
                node = helper.make_node("Identity", [result], node.output, node.name)
            self._nodes.append(node)
        needed, kept = set(outputs), []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        return kept[::-1]

    def _known_size(self, node: NodeProto) -> str | None:
        """Replaces `x.shape[axis]` with a constant if that axis has a fixed size."""
        if node.op_type != "Gather" or not (shape := self._producer(node.input[0], "Shape")):
            return None
        sizes, axis = self._shapes.get(shape.input[0]), self._value(node.input[1])
        if not sizes or shape.attribute or not isinstance(axis, int) or not sizes[axis]:
            return None
        return self._constant(np.array(sizes[axis]))

    def _row_product(self, node: NodeProto) -> str | None:
        """Replaces `bmm(row.unsqueeze(1), items).squeeze(1)` with `row @ items[0]`."""
        if node.op_type != "Squeeze" or not (product := self._producer(node.input[0], "MatMul")):
            return None
        row = self._producer(product.input[0], "Unsqueeze")
        if not row or any(self._value(each.input[-1]) != [1] for each in (node, row)):
            return None
        items, swap = product.input[1], self._producer(product.input[1], "Transpose")
        if swap and _attributes(swap) == {"perm": [0, 2, 1]}:
            matrix = self._add("Transpose", self._matrix(swap.input[0]), perm=[1, 0])
        else:
            matrix = self._matrix(items)
        return self._add("MatMul", row.input[0], matrix)

    def _mean_of_rows(self, node: NodeProto) -> str | None:
        """Replaces `items.mean(1)` with a matrix product, which is faster."""
        if node.op_type != "ReduceMean" or _attributes(node) != {"axes": [1], "keepdims": 0}:
            return None
        shape = self._shapes.get(node.input[0], [])
        if len(shape) != 3 or not shape[1]:
            return None
        shares = self._constant(np.full((1, shape[1]), 1 / shape[1], np.float32))
        return self._add("MatMul", shares, self._matrix(node.input[0]))

    def _matrix(self, items: str) -> str:
        return self._add("Squeeze", items, self._constant(np.array([0])))

    def _producer(self, name: str, operator: str) -> NodeProto | None:
        node = self._producers.get(name)
        return node if node and node.op_type == operator else None

    def _value(self, name: str) -> object:
        constant = self._producer(name, "Constant")
        return numpy_helper.to_array(constant.attribute[0].t).tolist() if constant else None

    def _constant(self, value: NDArray[Any]) -> str:
        return self._add("Constant", value=numpy_helper.from_array(value))

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"unbatched/{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name


def _attributes(node: NodeProto) -> dict[str, object]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
