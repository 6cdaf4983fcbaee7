"""Turns a demonstration into labels for the reader. What it does not show stays unlabelled."""

from edge_client.agents.planner.reader.features import STOP_ROLES, Caveat, Intent, Role
from edge_client.agents.planner.reader.labels import Labels, PlaceLabel
from edge_client.agents.planner.reader.reading import Place, Reading
from edge_client.agents.planner.teaching import Teaching
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph

_ASIDE = (Role.inside, Role.near, Role.mentioned)


def labels_of(episode: Episode, reading: Reading, teaching: Teaching, graph: Graph) -> Labels | None:
    """Returns None where the words do not account for the stops, as where "to 201" was led to 210."""
    stops = teaching.stops(episode, reading)
    labels = Labels(reading.tokens, (Intent[episode.intent],))
    if episode.intent == "none" and reading.intent is Intent.stop:  # Both mean "do not move".
        labels.intents = (Intent.none, Intent.stop)
    if stops and reading.caveat in (Caveat.none, Caveat.language):
        labels.caveat = Caveat.none
    left = sorted(
        (place for place in reading.places if place.names), key=lambda place: -place.stop_probability
    )
    is_pinned, is_explained = True, True
    for rank, (waypoint, action) in enumerate(stops):
        if waypoint is None:
            continue
        if place := next((each for each in left if graph.index[waypoint] in each.waypoints), None):
            if (
                len(place.members) == 1
                or len(stops) == 1
                or stops[rank + 1 :] == []
                or not _has(place, stops[rank + 1].waypoint, graph)
            ):
                left.remove(place)
                returns = [stop.waypoint for stop in stops[rank + 1 : rank + 2]] == [None]
                labels.places.append(
                    PlaceLabel(place.tokens, (Role[action],) if action else STOP_ROLES, rank, returns)
                )
            is_pinned &= len(place.waypoints) == 1
        else:
            is_pinned = is_explained = False
    if len(stops) > 1:
        labels.is_route = False
    elif stops and not is_pinned and teaching.is_directed:
        labels.is_route = True
    if not (
        is_explained or labels.is_route or reading.is_route or any(leg.directions for leg in reading.legs)
    ):
        return None
    path, avoid = (
        {graph.index.get(each) for each in waypoints} for waypoints in (episode.path, episode.avoid)
    )
    for place in left:
        roles = [
            *_ASIDE,
            *[Role.passed] * bool(stops),
            *[Role.avoided] * (not stops or path.isdisjoint(place.waypoints)),
        ]
        labels.places.append(PlaceLabel(place.tokens, [Role.avoided] if avoid & place.waypoints else roles))
    return labels


def _has(place: Place, waypoint: str | None, graph: Graph) -> bool:
    """Whether a range or a kind of place, such as "all the wards", also holds this stop."""
    return waypoint is not None and graph.index[waypoint] in place.waypoints
