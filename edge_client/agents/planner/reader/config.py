"""The reader's layers and the shapes of their tensors. They are the same under all settings."""

from edge_client.agents.planner.reader.features import INPUT_WIDTH, SENTENCE_OUTPUTS, TOKEN_OUTPUTS

HIDDEN, HEADS = 160, 4
# The network multiplies its stored weights by this. One learning rate then suits both the route scorer and
# the reader, which is only ever fine-tuned and needs smaller steps.
SCALE = 0.5

LAYERS = ("reader_projection", "reader_syntax", "reader_attention", "reader_meaning", "reader_heads")


def tensor_shapes() -> dict[str, tuple[int, ...]]:
    """Returns each tensor's shape. A `weight` is [outputs, inputs]."""
    lstms = [
        f"{layer}.{way}" for layer in ("reader_syntax", "reader_meaning") for way in ("forward", "backward")
    ]
    linear = {
        "reader_projection": (HIDDEN, INPUT_WIDTH),
        "reader_attention.inputs": (3 * HIDDEN, HIDDEN),
        "reader_attention.output": (HIDDEN, 2 * HIDDEN),
        "reader_heads.token": (TOKEN_OUTPUTS, HIDDEN),
        "reader_heads.sentence": (SENTENCE_OUTPUTS, 2 * HIDDEN),
        **dict.fromkeys(lstms, (2 * HIDDEN, HIDDEN)),
    }
    shapes: dict[str, tuple[int, ...]] = {f"{name}.recurrent": (2 * HIDDEN, HIDDEN // 2) for name in lstms}
    for name, shape in linear.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return dict(sorted(shapes.items()))
