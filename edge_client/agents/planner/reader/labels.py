"""What the reader should find in a sentence. A label of None is unknown, and trains nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_client.agents.planner.reader.features import Caveat, Intent, Quantity, Role, Sentence, Tag, Token


@dataclass
class PlaceLabel:
    tokens: list[int]  # of all its mentions, or of the directions that lead to it
    roles: Sequence[Role]  # any of which is right
    rank: int | None = None  # among the places that the robot reaches
    returns: bool | None = None  # to the start, after this stop
    quantity: Quantity | None = None


@dataclass
class Labels:
    tokens: list[Token]
    intents: Sequence[Intent] = (Intent.go,)  # any of which is right
    caveat: Caveat | None = None
    is_route: bool | None = None  # all of it is directions to one goal
    places: list[PlaceLabel] = field(default_factory=list)
    place_tags: list[Tag] | None = None
    directions_tags: list[Tag] | None = None
    new_visits: dict[int, bool] = field(default_factory=dict)  # by each token that mentions a place again


class Labelled(NamedTuple):
    sentence: Sentence
    labels: Labels
