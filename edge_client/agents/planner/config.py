"""The planner's layers, graphs, own settings and preset."""

from typing import Annotated

from msgspec import Meta, Struct, field

from shared.settings.schema import Rate, Settings, Share, Width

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
)
SITE_LAYER = "site"  # a robot's graph, names, captions and demonstrations
VIEWS, MATCH = "views", "match"  # a bundle's graphs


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
    own_instructions: Annotated[int, Meta(ge=0, le=20_000)] = 600  # that a robot makes up for its site
    memory_weight: Annotated[float, Meta(ge=0, le=100)] = 1.0  # of what its demonstrations suggest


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
