"""The planner's own settings and preset, and its layers with their shapes and first values."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from edge_client.agents.planner.base import base_weights
from edge_client.agents.planner.reader import config as reader
from shared.seeds import stable_hash
from shared.settings.schema import Rate, Settings, Share, Width
from shared.weights import Weights, layer_of

LAYERS = (
    "word_embedding",
    "word_encoder",
    "view_projection",
    "step_encoder",
    "route_encoder",
    "route_prior",  # small, like the last three: which steps and stops people choose, whatever they say
    "phrase_matcher",
    "grounding",  # how their words match the captions
    "reach",  # how far they send the robot
    "leg_cutter",  # where a wandering route's next leg begins
    *reader.LAYERS,
)
VIEWS, MATCH, READER = "views", "match", "reader"  # a bundle's graphs
WORD_FACTS = 4  # the width of `Text.facts`
GEOMETRY, STEP_SLOTS, REACH = 52, 7, 24  # the widths of `Tree.geometry`, `slots` and `reach`


class ModelSettings(Struct, frozen=True, kw_only=True):
    vocabulary: Annotated[int, Meta(ge=1024, le=131_072)] = 2048
    max_words: Annotated[int, Meta(ge=1, le=2048)] = 1024
    word_width: Width = 48
    word_scale: Rate = 0.3  # standard deviation of the first word embedding
    hidden: Annotated[int, Meta(ge=2, le=2048, multiple_of=2)] = 96


class PlannerOptions(Struct, frozen=True, kw_only=True):
    view_width: Width = 32
    horizon: Annotated[int, Meta(ge=2, le=2048)] = 320  # nearest waypoints, whose routes are all scored
    training_routes: Annotated[int, Meta(ge=2, le=2048)] = 64  # of which training samples this many
    word_dropout: Share = 0.1
    recombined_share: Share = 0.05  # of the demonstrations, made into nearer goals, and as many into farther
    own_instructions: Annotated[int, Meta(ge=0, le=20_000)] = 600  # made up; training mixes some in
    last_epochs: Annotated[int, Meta(ge=1, le=1000)] = 6  # times a turn's, where demonstrations are commands
    memory_weight: Annotated[float, Meta(ge=0, le=100)] = 1.0  # of what its demonstrations suggest
    train_reader: bool = True  # or else the model has no reader's layers, and reads as the base model does


class PlannerSettings(Settings, frozen=True, kw_only=True):
    model: ModelSettings = field(default_factory=ModelSettings)
    options: PlannerOptions = field(default_factory=PlannerOptions)


PRESETS: dict[str, dict[str, object]] = {
    "planner": {
        "training.dropout": 0.15,
        "training.max_gradient_norm": 5.0,
        "federation.rounds": 45,
        "federation.decay_turns": 12,
        "federation.final_server_share": 0.1,
        "federation.download_bits": 4,
        "federation.compress": True,
    }
}


NEAR_WORDS, FAR_WORDS = (-2, -1, 0, 1, 2), (-3, 0, 3)  # what the word encoder's two convolutions see


def tensor_shapes(settings: PlannerSettings) -> dict[str, tuple[int, ...]]:
    """Returns each tensor's shape. A `weight` is [outputs, inputs]."""
    model, hidden = settings.model, settings.model.hidden
    linear = {
        "word_encoder.near": (hidden, len(NEAR_WORDS) * (model.word_width + WORD_FACTS)),
        "word_encoder.far": (hidden, len(FAR_WORDS) * hidden),
        "view_projection": (settings.options.view_width, settings.features.width),
        "step_encoder.views": (hidden, (STEP_SLOTS - 1) * settings.options.view_width),
        "step_encoder.geometry": (hidden, GEOMETRY),
        "route_encoder.hidden": (2 * hidden // 3, 3 * hidden),
        "route_encoder.output": (hidden, 2 * hidden // 3),
        "route_prior": (2, hidden),
        "phrase_matcher.query": (2 * hidden, hidden),
        "phrase_matcher.cut": (2, hidden),
        "grounding": (2 * STEP_SLOTS, hidden),
        "reach": (REACH, hidden + 1),
        "leg_cutter": (1, hidden),
    }
    shapes: dict[str, tuple[int, ...]] = {"word_embedding.table": (model.vocabulary, model.word_width)}
    for name, shape in linear.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    return shapes | (reader.tensor_shapes() if settings.options.train_reader else {})


_BASE_SHAPES = tensor_shapes(PlannerSettings())


def initial_weights(settings: PlannerSettings) -> Weights:
    """Returns the base model's weights. Those that the settings give another shape are random."""
    base, shapes = base_weights(), tensor_shapes(settings)
    fitting = {name: base[name] for name, shape in shapes.items() if base[name].shape == shape}
    return fitting if fitting.keys() == shapes.keys() else random_scorer(settings) | fitting


def fits_the_base(settings: PlannerSettings) -> bool:
    """Whether the base model is a whole model under these settings. It knows no image features."""
    return settings.features.kind != "image" and tensor_shapes(settings).items() <= _BASE_SHAPES.items()


def random_scorer(settings: PlannerSettings) -> Weights:
    """Returns weights uniform within 1 / sqrt(inputs), as in torch. Seeing a said word starts as a gain."""
    random = np.random.default_rng(stable_hash(settings.seed, "initial weights"))
    shapes, weights = tensor_shapes(settings), {}
    for name, shape in shapes.items():
        if layer_of(name) in reader.LAYERS:
            continue
        if name == "word_embedding.table":
            weights[name] = random.standard_normal(shape) * settings.model.word_scale
        else:
            inputs = shapes[name.rpartition(".")[0] + ".weight"][1]
            weights[name] = random.uniform(-1, 1, shape) / math.sqrt(inputs) + 0.1 * (
                name == "grounding.bias"
            )
    return {name: values.astype(np.float32) for name, values in weights.items()}
