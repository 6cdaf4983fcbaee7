"""What is left of a plan's confidence where its words mean nothing in this site, and why."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from edge_client.agents.planner.features import landmark_key
from edge_client.agents.planner.language.clauses import PHRASE, gives_directions
from edge_client.agents.planner.language.english import DETERMINERS, FUNCTION_WORDS, GENERIC
from edge_client.agents.planner.language.errands import Leg


class Doubt(NamedTuple):
    confidence: float = 1.0
    reason: str = ""


NONE = Doubt()
NO_PLACE = Doubt(0.1, "it names no place that is known here")


def partly(reason: str) -> Doubt:
    return Doubt(0.5, reason)


def about_leg(leg: Leg) -> Doubt:
    goal = leg.goal
    if goal is None:
        return NONE if leg.directs else NO_PLACE
    said = goal.text
    if not goal.waypoints:
        return Doubt(0.5 if leg.directs else NO_PLACE.confidence, f"nothing here is known as {said!r}")
    if goal.unexplained:
        return partly(f"nothing here is known as {said!r}")
    # Among words that mean nothing here, one that only resembles a place may well be none.
    is_governed = any(part.phrase is goal and part.cue for part in leg.parts)
    tokens = {token for clause in leg.clauses for token in clause.tokens} - {PHRASE}
    tokens -= FUNCTION_WORDS if goal.is_exact else DETERMINERS | {"please"}
    if tokens and not is_governed and not (goal.is_named and goal.is_exact):
        return partly(f"only {said!r} was understood")
    return NONE


def about_words(words: Sequence[str], seen: Container[str] | None) -> Doubt:
    """Where no place has a name. `seen` has the captions' words as keys, or is None with image features."""
    keys = [landmark_key(word) for word in words if word not in FUNCTION_WORDS and word not in GENERIC]
    is_known = any(key.startswith("#") if seen is None else key in seen for key in keys)
    if is_known or gives_directions(words) or not {"upstairs", "downstairs", "around"}.isdisjoint(words):
        return NONE
    return NO_PLACE._replace(confidence=1.0) if seen is None else NO_PLACE
