"""Turns a demonstration into labels for the reader. What it does not show stays unlabelled."""

import re
from collections.abc import Sequence
from copy import copy

from edge_client.agents.planner.reader.features import STOP_ROLES, Caveat, Intent, Role
from edge_client.agents.planner.reader.labels import Labels, PlaceLabel
from edge_client.agents.planner.reader.reading import Place, Reading
from edge_client.agents.planner.teaching import Stop, Teaching
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph

_ASIDE = (Role.inside, Role.near, Role.mentioned)
_ANY_ORDER = re.compile(
    r"\b(any|whatever|whichever|no (particular|specific|set)) order\b|\border does ?n[o']?t", re.I
)


def labels_of(episode: Episode, reading: Reading, teaching: Teaching, graph: Graph) -> Labels | None:
    """Returns None where the words do not account for the stops, as where "to 201" was led to 210."""
    stops = teaching.stops(episode, reading)
    labels = Labels(reading.tokens, (Intent[episode.intent],))
    if episode.intent == "none" and reading.intent is Intent.stop:  # Both mean "do not move".
        labels.intents = (Intent.none, Intent.stop)
    if stops and reading.caveat in (Caveat.none, Caveat.language):
        labels.caveat = Caveat.none
    named, labels.new_visits = _named_places(reading, stops, graph)
    matched = _match(stops, named, graph)
    goals = [matched.get(rank) for rank, stop in enumerate(stops) if stop.waypoint]
    if len(stops) > 1:
        labels.is_route = False
    elif teaching.is_directed and any(goal is None or len(goal.waypoints) > 1 for goal in goals):
        labels.is_route = True
    has_directions = labels.is_route or reading.is_route or any(leg.directions for leg in reading.legs)
    if not all(goals) and not has_directions:
        return None
    ranks = {place: rank for rank, place in matched.items()}  # of a range, its last stop's
    is_ordered = not _ANY_ORDER.search(reading.text)
    for place in named:
        if (rank := ranks.get(place)) is None:
            labels.places.append(PlaceLabel(place.tokens, _other_roles(place, episode, graph)))
        else:
            action, returns = stops[rank].action, [stop.waypoint for stop in stops[rank + 1 :]] == [None]
            roles = [Role[action]] if action else STOP_ROLES
            labels.places.append(PlaceLabel(place.tokens, roles, rank if is_ordered else None, returns))
    return labels


def _named_places(
    reading: Reading, stops: Sequence[Stop], graph: Graph
) -> tuple[list[Place], dict[int, bool]]:
    """Returns the places, the likeliest stops first, and the tokens whose mention begins no new visit.

    All mentions of a waypoint are one place unless the robot halts there twice, however they were read.
    """
    halts = [graph.index[stop.waypoint] for stop in stops if stop.waypoint]
    named: list[Place] = []
    once: dict[int, Place] = {}
    for place in sorted((each for each in reading.places if each.names), key=lambda p: -p.stop_probability):
        waypoint = min(place.waypoints, default=-1)
        if len(place.waypoints) != 1 or place.is_partial or halts.count(waypoint) > 1:
            named.append(place)
        elif waypoint in once:
            once[waypoint].tokens = sorted([*once[waypoint].tokens, *place.tokens])
        else:
            named.append(once.setdefault(waypoint, copy(place)))
    mentions = ([token for token in place.tokens if reading.tokens[token].place] for place in once.values())
    return named, {token: False for tokens in mentions for token in tokens[1:]}


def _match(stops: Sequence[Stop], named: Sequence[Place], graph: Graph) -> dict[int, Place]:
    """Returns, by each stop's rank, the place that speaks of it. Only one of several names serves twice."""
    matched: dict[int, Place] = {}
    for rank, (waypoint, *_) in enumerate(stops):
        free = (each for each in named if len(each.members) > 1 or each not in matched.values())
        if waypoint and (place := next((p for p in free if graph.index[waypoint] in p.waypoints), None)):
            matched[rank] = place
    return matched


def _other_roles(place: Place, episode: Episode, graph: Graph) -> list[Role]:
    """Returns the roles that a place may have where the robot does not halt."""
    ids = {graph.viewpoints[waypoint] for waypoint in place.waypoints}
    if not ids.isdisjoint(episode.avoid):
        return [Role.avoided]
    if episode.intent != "go":
        return [*_ASIDE, Role.avoided]
    return [*_ASIDE, Role.passed, Role.avoided] if ids.isdisjoint(episode.path) else [*_ASIDE, Role.passed]
