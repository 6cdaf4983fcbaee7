"""The planner's layers, the shapes of their tensors, and their first values."""

import math

import numpy as np

from edge_client.agents.planner.config import PlannerSettings
from edge_client.agents.planner.inputs import WORD_FACTS
from edge_client.agents.planner.routes import GEOMETRY, REACH, SIGHTS
from shared.seeds import stable_hash
from shared.weights import Weights

NEAR_WORDS, FAR_WORDS = (-2, -1, 0, 1, 2), (-3, 0, 3)  # what the word encoder's two convolutions see


def tensor_shapes(settings: PlannerSettings) -> dict[str, tuple[int, ...]]:
    """A `weight` is [outputs, inputs]."""
    model, hidden = settings.model, settings.model.hidden
    linear = {
        "word_encoder.near": (hidden, len(NEAR_WORDS) * (model.word_width + WORD_FACTS)),
        "word_encoder.far": (hidden, len(FAR_WORDS) * hidden),
        "view_projection": (settings.options.view_width, settings.features.width),
        "step_encoder.views": (hidden, (SIGHTS - 1) * settings.options.view_width),
        "step_encoder.geometry": (hidden, GEOMETRY),
        "route_encoder.hidden": (2 * hidden // 3, 3 * hidden),
        "route_encoder.output": (hidden, 2 * hidden // 3),
        "route_prior": (2, hidden),
        "phrase_matcher.query": (2 * hidden, hidden),
        "phrase_matcher.cut": (2, hidden),
        "grounding": (2 * SIGHTS, hidden),
        "reach": (REACH, hidden + 1),
        "leg_cutter": (1, hidden),
    }
    shapes: dict[str, tuple[int, ...]] = {"word_embedding.table": (model.vocabulary, model.word_width)}
    for name, shape in linear.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes


def initial_weights(settings: PlannerSettings) -> Weights:
    """Uniform within 1 / sqrt(inputs), as in torch. Seeing a word that was said starts out as a gain."""
    random = np.random.default_rng(stable_hash(settings.seed, "initial weights"))
    shapes, weights = tensor_shapes(settings), {}
    for name, shape in shapes.items():
        if name == "word_embedding.table":
            weights[name] = random.standard_normal(shape) * settings.model.word_scale
        else:
            inputs = shapes[name.rpartition(".")[0] + ".weight"][1]
            weights[name] = random.uniform(-1, 1, shape) / math.sqrt(inputs) + 0.1 * (
                name == "grounding.bias"
            )
    return {name: values.astype(np.float32) for name, values in weights.items()}
