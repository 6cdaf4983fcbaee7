"""Carries people's edits over to a newer map.

It is a three-way merge. The *original* is the map as it was last imported, the *edited* site is what people
have made of that, and the *fresh* map is the newer one. Whatever differs between the first two is an edit,
and is made again on the third. An edit that has no place there is listed as a loss.
"""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from itertools import count

import networkx as nx
from msgspec import structs

from edge_client.maps.lane_edits import CrossSection, LinkEdit, Links, changed_fields, link_edits
from edge_client.maps.matching import SAME_PLACE, lasting_ids, match, renamed, same_floor
from edge_client.maps.occupancy import FreeSpace
from edge_client.maps.roadmap import Place
from shared.site.model import Lane, Site, Waypoint, both_ways
from shared.site.rules import NO_LANE_RULES, NO_WAYPOINT_RULES

_REACH_ON_FLOOR, _REACH_IN_GRAPH = 1.5, 0.5  # metres aside at which a new lane takes an edited one's place
_ADDED_ID = re.compile(r"p\d+")  # as `edits.add_waypoint` makes them


@dataclass(frozen=True)
class FreshMap:
    site: Site
    numbered: Collection[str] = ()  # the ids that we made up
    space: FreeSpace | None = None  # where the robot fits, if we laid the waypoints


@dataclass
class Merged:
    site: Site
    original: Site  # the fresh map alone, with the site's ids
    losses: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def merge(
    original: Site | None,
    edited: Site,
    fresh: FreshMap,
    demonstrated: set[Lane],
    earlier_space: FreeSpace | None,
) -> Merged:
    """Returns the fresh map with the site's edits. Without an `original`, the edits are inferred."""
    doubts: list[str] = []
    if original is None:
        original, edited = _infer_original(edited, fresh, doubts)
    merged = _Merge(original, edited, fresh, demonstrated, earlier_space).run()
    merged.losses += doubts
    return merged


def start_afresh(original: Site | None, edited: Site, fresh: FreshMap, demonstrated: set[Lane]) -> Merged:
    """Returns the fresh map with none of the site's edits, which are all listed as losses."""
    taken = (
        {*edited.waypoints, *(end for lane in demonstrated for end in lane)} if edited.waypoints else set()
    )
    new = renamed(fresh.site, lasting_ids(fresh.site, fresh.numbered, {}, taken))
    # A demonstration must not come to mean another place just because that has the same id.
    apart = [
        each
        for each in edited.demonstrations
        if not edited.waypoints or new.waypoints.keys().isdisjoint(each.taught.path)
    ]
    original = original or replace(edited, lanes=edited.lanes | edited.closed)
    places = edited.waypoints.values()
    lost = {
        "names": [repr(name) for each in places for name in each.given_names],
        "captions or keys of your own, at": [each.id for each in places if each.captions or each.extra],
        "waypoints that were added, moved or given rules": [
            each.id
            for each in places
            if (was := original.waypoints.get(each.id)) is None
            or (was.xy, was.rules) != (each.xy, each.rules)
        ],
        "lanes that were drawn, deleted, closed or changed": sorted(
            {
                " to ".join(sorted(lane))
                for lane in (*(e.lane for e in link_edits(original, edited)), *edited.lanes - original.lanes)
            }
        ),
        "demonstrations": [
            repr(each.taught.instruction[:40]) for each in edited.demonstrations if edited.waypoints
        ],
    }
    site = replace(new, demonstrations=tuple(apart), folder=edited.folder)
    return Merged(site, new, [f"{kind}: {_some(items)}" for kind, items in lost.items() if items])


class _Merge:
    def __init__(
        self,
        original: Site,
        edited: Site,
        fresh: FreshMap,
        demonstrated: set[Lane],
        earlier_space: FreeSpace | None,
    ) -> None:
        self.original, self.edited, self.space, self.earlier_space = (
            original,
            edited,
            fresh.space,
            earlier_space,
        )
        self.demonstrated = demonstrated
        self.losses: list[str] = []
        self.notes: list[str] = []
        self.fresh = self._with_common_ids(fresh)
        self.waypoints: dict[str, Waypoint] = {}
        self.lanes: set[Lane] = set()  # open or closed
        self.closed: set[Lane] = set()
        self.rules = dict(self.fresh.lane_rules)
        others = Links(self.edited.waypoints, self.edited.lanes | self.edited.closed)
        reach = _REACH_ON_FLOOR if self.space else _REACH_IN_GRAPH
        self.link_edits = [
            (edit, CrossSection(edit, others, reach, self.space))
            for edit in link_edits(self.original, self.edited)
        ]

    def run(self) -> Merged:
        self._take_fresh_map()
        self._keep_other_waypoints()
        self._keep_lanes()
        self._repeat_link_edits()
        self._drop_loose_waypoints()
        site = replace(
            self.edited,
            waypoints=self.waypoints,
            lanes=frozenset(self.lanes - self.closed),
            closed=frozenset(self.closed),
        ).with_lane_rules(self.rules)
        if _count_pieces(site) > max(_count_pieces(self.edited), _count_pieces(self.fresh)):
            self.notes.append(
                "with your edits, the new map falls into parts that no lane joins; check its lanes"
            )
        return Merged(site, self.fresh, self.losses, self.notes)

    @property
    def drawn(self) -> frozenset[Lane]:
        """The lanes that people added."""
        return (self.edited.lanes | self.edited.closed) - self.original.lanes

    def _with_common_ids(self, fresh: FreshMap) -> Site:
        """Returns the fresh map, once a place has the same id in all three."""
        was = match(self.original, fresh.site, fresh.numbered, self.space)
        if self.space:
            was = self._without_misfits(fresh.site, was, self.space)
        taken = {
            *self.original.waypoints,
            *self.edited.waypoints,
            *(end for lane in self.demonstrated for end in lane),
        }
        ids = lasting_ids(fresh.site, fresh.numbered, was, taken)
        changed = {old: ids[new] for new, old in was.items() if old != ids[new]}
        for name in (self.edited.waypoints.keys() - self.original.waypoints.keys()) & {*ids.values()}:
            apart = math.dist(self.edited.waypoints[name].xy, fresh.site.waypoints[name].xy)
            if name in changed.values() or apart > SAME_PLACE:
                unused = (f"p{n}" for n in count(1) if f"p{n}" not in taken and f"p{n}" not in ids)
                taken.add(changed.setdefault(name, next(unused)))
        self.notes += [
            f"{own.label} is now at {new}, with what was added to it"
            for old, new in changed.items()
            if (own := self.edited.waypoints.get(old))
            and (own.has_additions or old not in self.original.waypoints)
        ]
        self.original, self.edited = renamed(self.original, changed), renamed(self.edited, changed)
        return renamed(fresh.site, ids)

    def _without_misfits(self, fresh: Site, was: dict[str, str], space: FreeSpace) -> dict[str, str]:
        """Unmatches each waypoint that must stay where it is, if a new lane cannot be driven from there."""
        fixed = self._fixed()
        at = {name: fixed.get(was.get(name, ""), new.xy) for name, new in fresh.waypoints.items()}
        misfits = {
            end
            for a, b in fresh.lanes
            if (ends := [end for end in (a, b) if at[end] != fresh.waypoints[end].xy])
            and (was.get(a), was.get(b)) not in self.original.lanes | self.edited.lanes
            and not space.passable(at[a], at[b])
            for end in ends
        }
        return {new: old for new, old in was.items() if new not in misfits}

    def _fixed(self) -> dict[str, Place]:
        """Returns the positions that people chose, and on an occupancy map those that their lanes rely on."""
        ends = {end for lane in self.drawn for end in lane} if self.space else set()
        return {
            name: own.xy
            for name, own in self.edited.waypoints.items()
            if name in ends
            or name not in self.original.waypoints
            or own.xy != self.original.waypoints[name].xy
        }

    def _take_fresh_map(self) -> None:
        fixed = self._fixed()
        for name, new in self.fresh.waypoints.items():
            if own := self.edited.waypoints.get(name):
                was = self.original.waypoints.get(name, new)
                x, y = self._position(was, own, new) if name in fixed else new.xy
                self.waypoints[name] = _combined(was, own, replace(new, position=(x, y, *new.position[2:])))
                if own.names and (moved := math.dist(own.xy, (x, y))) > SAME_PLACE:
                    self.notes.append(f"{own.label} has moved by {moved:.1f} m, and keeps its names")
            elif name not in self.original.waypoints:
                self.waypoints[name] = new
        self.lanes = {lane for lane in self.fresh.lanes if {*lane} <= self.waypoints.keys()}

    def _position(self, was: Waypoint, own: Waypoint, new: Waypoint) -> Place:
        """Returns the position that someone chose, unless the newer map rules it out."""
        if math.dist(was.xy, new.xy) > SAME_PLACE and math.dist(own.xy, new.xy) > SAME_PLACE:
            cause = "the map itself has moved it"
        elif self._is_newly_blocked(own.xy, own.xy):
            cause = "the robot no longer fits there"
        else:
            return own.xy
        if own.xy != was.xy:
            self.losses.append(f"the position that you gave {own.label}: {cause}")
        return new.xy

    def _keep_other_waypoints(self) -> None:
        """Keeps the waypoints that people added. On an occupancy map, those that they use stay too."""
        of_map, fixed = list(self.waypoints.values()), self._fixed()
        used = {end for lane in self.demonstrated for end in lane}
        for own in self.edited.waypoints.values():
            was = self.original.waypoints.get(own.id)
            is_edited = own.has_additions or own.id in fixed or (was and was.rules != own.rules)
            if own.id in self.waypoints or not (is_edited or own.names or own.id in used):
                continue
            nearest = sorted(
                (new for new in of_map if same_floor(own, new)), key=lambda new: math.dist(own.xy, new.xy)
            )[:8]
            if not was and nearest and not self._is_newly_blocked(own.xy, own.xy):
                self.waypoints[own.id] = _at_height_of(own, nearest[0])
            elif not self._link_to_nearest(own, nearest):
                self._pass_on(was or Waypoint(own.id, own.position), own, nearest, bool(is_edited))

    def _link_to_nearest(self, own: Waypoint, nearest: Iterable[Waypoint]) -> bool:
        """Keeps a waypoint by a new lane, if the robot fits along one that goes round no edit."""
        for new in nearest if self.space else ():
            link = Links({own.id: own, new.id: new}, [(own.id, new.id)])
            if self._fits(own, new) and not any(section.crossed_by(link) for _, section in self.link_edits):
                self.waypoints[own.id] = _at_height_of(own, new)
                self.lanes |= both_ways(link.ids)
                return True
        return False

    def _pass_on(self, was: Waypoint, own: Waypoint, nearest: list[Waypoint], is_edited: bool) -> None:
        """Gives what was added to a waypoint that goes to another one at its place, or else lists it."""
        near = self.waypoints[nearest[0].id] if nearest else None
        if (
            near
            and own.has_additions
            and math.dist(own.xy, near.xy) <= SAME_PLACE
            and (not self.space or self.space.in_sight(own.xy, near.xy))
        ):
            self.waypoints[near.id] = _combined(was, own, near)
            self.notes.append(f"{own.label} is gone; what was added to it is now at {near.id}")
        elif is_edited:
            names = f", with its names {', '.join(map(repr, own.given_names))}" * (len(own.given_names) > 1)
            advice = f"; the nearest waypoint is {near.id}" if near else ""
            self.losses.append(f"{own.label} is gone from the map{names}{advice}")
        elif own.names:
            self.notes.append(f"{own.label} is gone from the map")

    def _keep_lanes(self) -> None:
        """Keeps the lanes that people drew. On an occupancy map, those that they use or edited stay too."""
        present, drawn, lost = self.edited.lanes | self.edited.closed, self.drawn, {}
        for a, b in sorted(drawn):
            if cause := self._bars_lane(a, b):
                lost[min(a, b), max(a, b)] = cause
            else:
                self.lanes.add((a, b))
        self.losses += [
            f"{self.edited.lane_label(lane)}, which you drew: {cause}" for lane, cause in lost.items()
        ]
        gone = [lane for lane in sorted(present - drawn - self.lanes) if {*lane} <= self.waypoints.keys()]
        if self.space:
            wanted = both_ways([*self.demonstrated, *(edit.lane for edit, _ in self.link_edits)])
            self.lanes |= {
                (a, b)
                for a, b in gone
                if (a, b) in wanted and self._fits(self.waypoints[a], self.waypoints[b])
            }
        elif gone:
            a, b = gone[0]
            self.notes.append(f"lanes removed, as the map lacks them: {len(gone)}, such as from {a} to {b}")

    def _bars_lane(self, a: str, b: str) -> str | None:
        """Returns why a lane that someone drew cannot stay, if it cannot."""
        if (a, b) in self.lanes:
            return None
        for end in (a, b):
            if end not in self.waypoints:
                return f"{end} is gone"
            if math.dist(self.edited.waypoints[end].xy, self.waypoints[end].xy) > SAME_PLACE:
                return f"the map has moved {end}"
        blocked = self._is_newly_blocked(self.waypoints[a].xy, self.waypoints[b].xy)
        return "the robot no longer fits along it" if blocked else None

    def _repeat_link_edits(self) -> None:
        known = both_ways(self.original.lanes | self.edited.lanes | self.edited.closed)
        new, present = Links(self.waypoints, self.lanes - known), both_ways(self.lanes)
        for edit, section in self.link_edits:
            same = [edit.lane] * (edit.lane in present)
            others = section.crossed_by(new) if self.space or not same else []
            for lane in same + others:
                self._repeat(edit, *lane)
            subject = f"{self.edited.lane_label(edit.lane)}, which was {edit.summary or 'deleted'}"
            if others:
                self.notes.append(
                    f"{subject}: that now holds for {_some(' to '.join(lane) for lane in others)}"
                )
            elif edit.summary and not same and self.drawn.isdisjoint(both_ways([edit.lane])):
                self.losses.append(f"{subject}: the map has no lane there")
        self.closed &= self.lanes

    def _repeat(self, edit: LinkEdit, a: str, b: str) -> None:
        for lane, done in ((a, b), edit.forward), ((b, a), edit.backward):
            self.rules[lane] = structs.replace(self.rules.get(lane, NO_LANE_RULES), **done.rules)
            if done.is_deleted:
                self.lanes.discard(lane)
            elif done.is_closed:
                self.closed.add(lane)

    def _drop_loose_waypoints(self) -> None:
        """Deals with the waypoints that have lost their last lane in the merge."""
        linked, had_lanes = (
            {end for lane in lanes for end in lane}
            for lanes in (self.lanes, self.edited.lanes | self.edited.closed)
        )
        for name in [name for name in self.waypoints if name not in linked and linked]:
            if name in had_lanes and name not in self.fresh.waypoints:
                own = self.waypoints.pop(name)
                others = (
                    each for each in self.waypoints.values() if each.id in linked and same_floor(own, each)
                )
                if not self._link_to_nearest(
                    own, sorted(others, key=lambda each: math.dist(own.xy, each.xy))[:8]
                ):
                    self.losses.append(f"{own.label}, which you added: no lane leads there any more")
            elif self.space and name not in self.edited.waypoints and not self.waypoints[name].has_additions:
                del self.waypoints[name]

    def _fits(self, a: Waypoint, b: Waypoint) -> bool:
        return bool(self.space and self.space.passable(a.xy, b.xy))

    def _is_newly_blocked(self, a: Place, b: Place) -> bool:
        """Whether the way is worse than it was. What people put in an obstacle despite a warning stays."""
        now, before = self.space, self.earlier_space
        if not now or now.passable(a, b):
            return False
        return not before or before.passable(a, b) or (before.in_sight(a, b) and not now.in_sight(a, b))


def _combined(was: Waypoint, own: Waypoint, new: Waypoint) -> Waypoint:
    """Returns the new waypoint with the changes that led from `was` to `own`."""
    given = (name for name in own.names if name in own.given_names or name not in was.names)
    imported = (name for name in new.imported_names if name in own.names or name not in was.names)
    return replace(
        new,
        floor=own.floor if own.floor not in ("", was.floor) else new.floor or own.floor,
        captions=new.captions or own.captions,
        extra={**own.extra, **new.extra},
        rules=structs.replace(new.rules, **changed_fields(was.rules, own.rules)),
    ).with_names((*new.given_names, *given), imported)


def _at_height_of(own: Waypoint, neighbour: Waypoint) -> Waypoint:
    """Returns the waypoint with a z if the map has one, and at its floor's height if that has a name."""
    keeps_own = len(own.position) == len(neighbour.position) and not own.floor
    return own if keeps_own else replace(own, position=(*own.xy, *neighbour.position[2:]))


def _infer_original(edited: Site, fresh: FreshMap, doubts: list[str]) -> tuple[Site, Site]:
    """Returns the likely original of a site that has no record of one, and the site with its names marked.

    If most waypoints are exactly where the fresh map has them, we take it for the same map, and so take the
    differences for edits. What could be either an edit or a change of the map is added to `doubts`.
    """
    drawn = {name for name in edited.waypoints if _ADDED_ID.fullmatch(name)} - fresh.site.waypoints.keys()
    of_map = replace(edited, waypoints={k: v for k, v in edited.waypoints.items() if k not in drawn})
    was = match(of_map, fresh.site, fresh.numbered, fresh.space)
    new = {old: fresh.site.waypoints[name] for name, old in was.items()}
    unmoved = sum(math.dist(each.xy, edited.waypoints[old].xy) < 0.01 for old, each in new.items())
    is_same = 2 * unmoved >= len(of_map.waypoints)
    if is_same and fresh.space and all(name == old for name, old in was.items()):  # The rest were moved far.
        was |= {name: name for name in fresh.site.waypoints if name in of_map.waypoints}
        new = {name: fresh.site.waypoints[name] for name in was}
    waypoints, marked = {}, []
    for name, own in of_map.waypoints.items():
        names = [each for each in own.names if each in new[name].names] if name in new else own.imported_names
        marked.append(own.with_names((each for each in own.names if each not in names), names))
        if name in new or not (is_same and fresh.space):
            position = new[name].position if is_same and name in new else own.position
            waypoints[name] = Waypoint(name, position, own.floor, rules=NO_WAYPOINT_RULES).with_names(
                (), names
            )
    present = {lane for lane in edited.lanes | edited.closed if {*lane} <= waypoints.keys()}
    mapped = {(was[a], was[b]) for a, b in fresh.site.lanes if a in was and b in was}
    if fresh.space:
        lanes = mapped if is_same else both_ways(present)
    else:
        lanes = present | (mapped if is_same else mapped & both_ways(present))
        if lacking := sorted(lane for lane in present - mapped if {*lane} <= new.keys()):
            doubts.append(
                f"lanes that the map lacks, in case you drew them: {_some(map(' to '.join, lacking))}"
            )
    if not is_same:
        doubts.append(
            "any waypoints that you moved and lanes that you deleted, as this site has no record of them"
        )
    elif more := [name for name in fresh.site.waypoints if name not in was]:
        places = ("({:.1f}, {:.1f})".format(*fresh.site.waypoints[name].xy) for name in more)
        doubts.append(f"the absence of waypoints that the map has, in case you deleted them: {_some(places)}")
    return Site(edited.name, waypoints, frozenset(lanes)), edited.with_waypoints(*marked)


def _count_pieces(site: Site) -> int:
    return int(nx.number_connected_components(nx.Graph(list(site.lanes | site.closed))))


def _some(items: Iterable[str], most: int = 20) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + f" and {len(listed) - most:,} more" * (len(listed) > most)
