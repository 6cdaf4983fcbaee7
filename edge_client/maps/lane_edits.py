"""What people have done to a map's lanes, and which lanes of a newer map take their place.

A newer map may run other lanes down the same corridor. So each edited link has a cross-section, a short line
across its middle, and its edit holds for every new lane that goes through that.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct, structs

from edge_client.maps.matching import same_floor
from edge_client.maps.occupancy import FreeSpace, Points
from shared.site.model import Lane, Site, Waypoint, both_ways


class LaneEdit(NamedTuple):
    """What was done to one direction of a link."""

    is_deleted: bool
    is_closed: bool
    rules: Mapping[str, Any]  # those that were changed


@dataclass(frozen=True)
class LinkEdit:
    start: Waypoint
    end: Waypoint
    forward: LaneEdit
    backward: LaneEdit

    @property
    def lane(self) -> Lane:
        return self.start.id, self.end.id

    @property
    def summary(self) -> str:
        """The edit in words, or nothing if the link is just deleted."""
        ways = self.forward, self.backward
        if all(way.is_deleted for way in ways):
            return ""
        done = {
            "closed": any(way.is_closed for way in ways),
            "made one-way": any(way.is_deleted for way in ways),
            "given rules": any(way.rules for way in ways),
        }
        return " and ".join(words for words, was_done in done.items() if was_done)


def changed_fields(original: Struct, edited: Struct) -> dict[str, Any]:
    return {key: value for key, value in structs.asdict(edited).items() if value != getattr(original, key)}


def link_edits(original: Site, edited: Site) -> Iterator[LinkEdit]:
    """Yields the links that were deleted, made one-way, closed or given rules."""
    present = edited.lanes | edited.closed
    ruled = {lane for lane in present if edited.rules(lane) != original.rules(lane)}
    places = {**original.waypoints, **edited.waypoints}

    def edit_of(a: str, b: str) -> LaneEdit:
        # A link that was deleted or closed as a whole stays so, even if the map gives it a second direction.
        is_deleted = (a, b) not in present and ((a, b) in original.lanes or (b, a) not in present)
        is_closed = (a, b) not in edited.lanes and not edited.closed.isdisjoint([(a, b), (b, a)])
        rules = changed_fields(original.rules((a, b)), edited.rules((a, b))) if (a, b) in ruled else {}
        return LaneEdit(is_deleted, is_closed, rules)

    for a, b in sorted(
        lane for lane in both_ways(original.lanes - present | edited.closed | ruled) if lane[0] < lane[1]
    ):
        yield LinkEdit(places[a], places[b], edit_of(a, b), edit_of(b, a))


class Links:
    """Some links of a site, as lines on the floor."""

    def __init__(self, waypoints: Mapping[str, Waypoint], lanes: Iterable[Lane]) -> None:
        self.waypoints, self.ids = waypoints, sorted({(min(lane), max(lane)) for lane in lanes})
        self.ends = np.array([[waypoints[end].xy for end in link] for link in self.ids]).reshape(-1, 2, 2)


class CrossSection:
    """A line across an edited link. It ends at `reach` metres, at a wall, or halfway to the next link."""

    def __init__(self, edit: LinkEdit, others: Links, reach: float, space: FreeSpace | None) -> None:
        self._start, self._space = edit.start, space
        start, end = np.array(edit.start.xy), np.array(edit.end.xy)
        ahead = (end - start) / max(math.dist(start, end), 1e-9) * same_floor(edit.start, edit.end)
        self._middle, self._axes = (start + end) / 2, np.column_stack([ahead, (-ahead[1], ahead[0])])
        self._right, self._left = -2 * reach, 2 * reach
        beside = [aside for lane, aside in self._crossings(others) if {*lane} != {*edit.lane}]
        self._left = min([self._left, *(aside for aside in beside if aside >= -0.01)]) / 2
        self._right = max([self._right, *(aside for aside in beside if aside <= 0.01)]) / 2

    def crossed_by(self, links: Links) -> list[Lane]:
        """Returns the links that go through it, each in the direction of the edited link."""
        return [lane for lane, _ in self._crossings(links)]

    def _crossings(self, links: Links) -> Iterator[tuple[Lane, float]]:
        """Yields each such link, with how many metres to the left of the middle it passes."""
        local: Points = (links.ends - self._middle) @ self._axes
        is_ahead = local[..., 0] > 0
        for number in np.flatnonzero(is_ahead[:, 0] != is_ahead[:, 1]):
            (a, b), ((x0, y0), (x1, y1)) = links.ids[number], local[number]
            aside = float(y0 + (y1 - y0) * x0 / (x0 - x1))
            if (
                self._right < aside < self._left
                and all(same_floor(self._start, links.waypoints[end]) for end in (a, b))
                and (
                    not self._space
                    or self._space.in_sight(self._middle, self._middle + aside * self._axes[:, 1])
                )
            ):
                yield (a, b) if x1 > x0 else (b, a), aside
