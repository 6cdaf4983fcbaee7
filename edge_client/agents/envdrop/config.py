"""EnvDrop's settings, presets and layers, with the shapes and first values of its tensors."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from shared.seeds import stable_hash
from shared.settings.schema import (
    Dropout,
    PersonalSettings,
    Rate,
    Settings,
    Share,
    Steps,
    TrainingSettings,
    Width,
)
from shared.weights import Weights

LAYERS = (
    "word_embedding",
    "instruction_lstm",
    "projection",
    "action_embedding",
    "visual_attention",
    "decoder_lstm",
    "instruction_attention",
    "candidate_scorer",
    "critic",
)
MEMORY_LAYER = "place_memory"  # private to a robot
ENCODE, STEP = "encode", "step"  # a bundle's graphs
ANGLES = 4  # sine and cosine of a heading and of an elevation


class ModelSettings(Struct, frozen=True, kw_only=True):
    vocabulary: Annotated[int, Meta(ge=1024, le=131_072)] = 2048
    max_words: Annotated[int, Meta(ge=1, le=2048)] = 160
    max_steps: Annotated[int, Meta(ge=1, le=1000)] = 20
    word_width: Width = 48
    word_scale: Rate = 0.3  # standard deviation of the first word embedding
    action_width: Width = 32
    hidden: Annotated[int, Meta(ge=2, le=2048, multiple_of=2)] = 96
    angle_gain: Annotated[float, Meta(gt=0, le=1024)] = 4.0
    odometry: bool = True
    grounding: bool = True


class EnvDropTraining(TrainingSettings, frozen=True, kw_only=True):
    feature_dropout: Dropout = 0.0
    teacher_weight: Rate = 1.0
    student_weight: Rate = 1.0
    student_slack: Steps = 0  # how many more steps than the reference path student forcing may take
    a2c_weight: Rate = 0.0
    discount: Share = 0.9
    entropy_weight: Rate = 0.01


class EnvDropPersonal(PersonalSettings, frozen=True, kw_only=True):
    place_memory: Annotated[int, Meta(ge=0, le=2**22)] = 32_768  # slots for each site


class EnvDropSettings(Settings, frozen=True, kw_only=True):
    model: ModelSettings = field(default_factory=ModelSettings)
    training: EnvDropTraining = field(default_factory=EnvDropTraining)
    personal: EnvDropPersonal = field(default_factory=EnvDropPersonal)


PRESETS: dict[str, dict[str, object]] = {
    # The defaults: a small model that is tuned to train on a robot's CPU.
    "edge": {},
    # EnvDrop's sizes and recipe, federated as in FedVLN.
    "paper": {
        "model.vocabulary": 4096,
        "model.max_words": 80,
        "model.max_steps": 35,
        "model.word_width": 256,
        "model.word_scale": 1.0,
        "model.action_width": 64,
        "model.hidden": 512,
        "model.angle_gain": 32.0,
        "model.odometry": False,
        "model.grounding": False,
        "training.epochs": 5,
        "training.batch": 64,
        "training.optimizer": "rmsprop",
        "training.rate": 1e-4,
        "training.final_rate_share": 1.0,
        "training.central_rate_share": 1.0,
        "training.dropout": 0.5,
        "training.feature_dropout": 0.3,
        "training.teacher_weight": 0.2,
        "training.student_weight": 0.0,
        "training.a2c_weight": 1.0,
        "personal.warmup_share": 0.2,
        "personal.batch": 64,
        "personal.select_steps": 5,
        "personal.fuse_steps": 5,
        "personal.place_memory": 0,
        "federation.rounds": 365,
        "federation.deadline_seconds": 7200.0,
        "federation.aggregation": "mean",
        "federation.server_rate": 2.0,
        "federation.final_server_share": 1.0,
        "federation.server_momentum": 0.0,
        "federation.download_bits": 16,
    },
}


def pose_width(model: ModelSettings) -> int:
    """Returns how many numbers describe the agent's pose. `features.Odometry` lays them out."""
    return ANGLES + 17 * model.odometry


def geometry_width(model: ModelSettings) -> int:
    """Returns how many numbers describe the way to one candidate."""
    return ANGLES + 9 * model.odometry


def is_grounded(settings: EnvDropSettings) -> bool:
    """Returns whether the model looks the instruction's words up in the views, which needs captions."""
    return settings.model.grounding and settings.features.kind == "captions"


def tensor_shapes(settings: EnvDropSettings) -> dict[str, tuple[int, ...]]:
    """Returns the shape of each tensor of the global model.

    A `weight` is [outputs, inputs], and an LSTM's gates are in torch's order: input, forget, cell, output.
    """
    model, visual = settings.model, settings.features.width
    hidden, half, grounded = model.hidden, model.hidden // 2, is_grounded(settings)
    shapes: dict[str, tuple[int, ...]] = {"word_embedding.table": (model.vocabulary, model.word_width)}

    def linear(name: str, outputs: int, inputs: int, bias: bool = True) -> None:
        shapes[f"{name}.weight"] = (outputs, inputs)
        if bias:
            shapes[f"{name}.bias"] = (outputs,)

    for direction in ("forward", "backward"):
        linear(f"instruction_lstm.{direction}.word", 4 * half, model.word_width)
        linear(f"instruction_lstm.{direction}.state", 4 * half, half)
    linear("projection", hidden, hidden)
    linear("action_embedding", model.action_width, pose_width(model))
    linear("visual_attention", visual + ANGLES, hidden, bias=False)
    linear("decoder_lstm", 4 * hidden, model.action_width + visual + ANGLES + hidden)
    linear("instruction_attention.query", hidden + grounded, hidden, bias=False)
    linear("instruction_attention.output", hidden, 2 * hidden + grounded, bias=False)
    linear("candidate_scorer.query", visual + geometry_width(model), hidden, bias=False)
    if grounded:
        linear("candidate_scorer.landmark", hidden + 1, hidden)
    linear("critic.hidden", hidden, hidden)
    linear("critic.value", 1, hidden)
    return shapes


def initial_weights(settings: EnvDropSettings) -> Weights:
    """Returns the first model: uniform within 1 / sqrt(inputs) as in torch, with a normal word embedding."""
    random = np.random.default_rng(stable_hash(settings.seed, "initial weights"))
    shapes = tensor_shapes(settings)
    weights: Weights = {}
    for name, shape in shapes.items():
        if name == "word_embedding.table":
            values = random.standard_normal(shape) * settings.model.word_scale
        else:
            bound = 1 / math.sqrt(shapes[name.rpartition(".")[0] + ".weight"][1])
            values = random.uniform(-bound, bound, shape)
        weights[name] = values.astype(np.float32)
    return weights
