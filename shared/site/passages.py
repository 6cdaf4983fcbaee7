"""Finds the doors, lifts and docks on a route, and what a vehicle is to do at each."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from shared.site.model import Site
from shared.site.rules import Action, Fixture, choose_actions


@dataclass(frozen=True)
class Passage:
    """A door, a lift or a dock that a route goes through. The numbers are indices of the route."""

    fixture: Fixture
    name: str
    before: int  # the last waypoint before it, or the route's first if that is in the lift already
    inside: int  # a lift's cabin on the floor where the ride begins; otherwise the same as `before`
    after: int  # the first waypoint after it, or the route's last; for a dock, the dock itself
    from_floor: str
    to_floor: str

    def actions(self, site: Site, vehicle: str) -> list[tuple[int, Action]] | None:
        """Returns the actions of `manufacturer/serial` here, each with the index of its waypoint.

        None means that the site has named none, so that a person must see the vehicle through.
        """
        if (chosen := choose_actions(site.fixture_actions, self.fixture, self.name, vehicle)) is None:
            return None
        values = {"name": self.name, "from_floor": self.from_floor, "to_floor": self.to_floor}
        stages = (self.before, chosen.before), (self.inside, chosen.inside), (self.after, chosen.after)
        return [(index, action.filled_in(values)) for index, actions in stages for action in actions]


def find_passages(site: Site, route: Sequence[str], halts: Collection[int] = ()) -> list[Passage]:
    """Returns the route's passages in order. It halts at its end, and at the indices in `halts`."""
    stops = {*halts, len(route) - 1}
    found = [*_doors(site, route, stops), *_lifts(site, route), *_docks(site, route, stops)]
    return sorted(found, key=lambda passage: passage.before)


def _doors(site: Site, route: Sequence[str], halts: set[int]) -> list[Passage]:
    """Returns one passage for each door, even if it spans several lanes, unless the route halts within it."""
    found: list[Passage] = []
    for index, (a, b) in enumerate(pairwise(route)):
        # A door stands in the way in both directions, though a file may list it for one.
        if door := site.rules((a, b)).door or site.rules((b, a)).door:
            goes_on = found and (found[-1].name, found[-1].after) == (door, index) and index not in halts
            start = found.pop().before if goes_on else index
            floors = site.waypoints[route[start]].floor, site.waypoints[b].floor
            found.append(Passage("door", door, start, start, index + 1, *floors))
    return found


def _docks(site: Site, route: Sequence[str], halts: set[int]) -> Iterator[Passage]:
    for index, (a, b) in enumerate(pairwise(route)):
        start, end = site.waypoints[a], site.waypoints[b]
        if dock := site.rules((a, b)).dock or (end.rules.dock if index + 1 in halts else ""):
            yield Passage("dock", dock, index, index, index + 1, start.floor, end.floor)


def _lifts(site: Site, route: Sequence[str]) -> Iterator[Passage]:
    """Yields one passage for each stay in a cabin, however many floors it passes."""
    places = [site.waypoints[name] for name in route]
    for lift, group in groupby(range(len(route)), key=lambda index: places[index].rules.lift):
        if lift and len(route) > 1:
            cabin = list(group)
            first, last = cabin[0], cabin[-1]
            before, after = max(first - 1, 0), min(last + 1, len(route) - 1)
            yield Passage("lift", lift, before, first, after, places[first].floor, places[last].floor)
