"""The planner's layers, graphs, own settings and preset. It also reads the sizes in `model.*`."""

from typing import Annotated

from msgspec import Meta

from edge_client.agents.interface import Options
from shared.settings.schema import Share, Width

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


class PlannerOptions(Options, frozen=True):
    view_width: Width = 32
    horizon: Annotated[int, Meta(ge=2, le=2048)] = 320  # nearest waypoints, whose routes are all scored
    training_routes: Annotated[int, Meta(ge=2, le=2048)] = 64  # of which training samples this many
    word_dropout: Share = 0.1
    recombined_share: Share = 0.05  # of the demonstrations, made into nearer goals, and as many into farther
    own_instructions: Annotated[int, Meta(ge=0, le=20_000)] = 600  # that a robot makes up for its site
    memory_weight: Annotated[float, Meta(ge=0, le=100)] = 1.0  # of what its demonstrations suggest


PRESETS: dict[str, dict[str, object]] = {
    "planner": {
        "model.max_words": 1024,
        "training.dropout": 0.15,
        "training.max_gradient_norm": 5.0,
        "personal.place_memory": 0,
        "federation.rounds": 45,
        "federation.decay_turns": 12,
        "federation.aggregation": "clipped-mean",
        "federation.final_server_share": 0.1,
        "federation.download_bits": 4,
        "federation.compress": True,
    }
}
