"""Makes up sites, and directions in them, from which the route scorer learns what directions mean.

They hold nothing of any real site. The base model learns from thousands, and training in a real site mixes
some in, so that a few demonstrations do not push out what it knows.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from configparser import ConfigParser
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import pairwise
from random import Random

from edge_client.agents.planner.grounding import door_of
from edge_client.agents.planner.reader.templates import choose, word_list
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.site.model import Site, Waypoint, both_ways

EPISODES_IN_A_SITE = 30
_MOST_CLAUSES = 9
_ORDINALS = 4  # openings that people count
_ENGLISH_SHARE = 0.72


@dataclass
class _Spot:
    x: float
    y: float
    thing: str  # that stands there
    name: str = ""


def made_up_sites(episodes: int, random: Random) -> Iterator[tuple[Site, list[Episode]]]:
    """Yields sites with directions in them, about so many in all."""
    for first in range(0, episodes, EPISODES_IN_A_SITE):
        spots, links = _floor_plan(random)
        has_captions, name = random.random() < 0.7, f"made-up-{first}"
        site = _site(name, spots, links, has_captions, random)
        speaker = _Speaker(site.graph, [[spot.thing] * has_captions + [spot.name] for spot in spots], random)
        count = min(EPISODES_IN_A_SITE, episodes - first)
        yield site, [episode for number in range(count) if (episode := speaker.episode(f"{name}-{number}"))]


def _floor_plan(random: Random) -> tuple[list[_Spot], list[tuple[int, int]]]:
    """Returns corridors on a grid, with rooms off them. Some have doorways, loops or slanting lanes."""
    cells, links = {(0, 0): 0}, []
    for corridor in range(random.choice((1, 2, 2, 3, 4, 6))):
        (x, y), (dx, dy) = random.choice(list(cells)), random.choice(((3, 0), (0, 3), (-3, 0), (0, -3)))
        for _ in range(random.randint(2, 7) + 2 * (not corridor)):
            links.append((cells[x, y], cells.setdefault((x := x + dx, y := y + dy), len(cells))))
    corridors, rooms = len(cells), []
    room_share, doorway_share = random.uniform(0.25, 0.95), random.choice((0, 0, 0.3, 0.9))
    for (x, y), junction in list(cells.items()):
        for dx, dy in ((1, 0), (0, 1), (-1, 0), (0, -1)):
            is_free = all((x + n * dx, y + n * dy) not in cells for n in (1, 2, 3))
            if is_free and random.random() < room_share:
                depth = range(1, 3 if random.random() < doorway_share else 2)
                chain = [cells.setdefault((x + n * dx, y + n * dy), len(cells)) for n in depth]
                links += pairwise([junction, *chain])
                rooms.append(chain[-1])
    along, jitter, angle = (
        random.uniform(0.6, 2.2),
        random.choice((0, 0, 0.1, 0.3)),
        random.choice((0, random.random() * math.tau)),
    )
    depth_scale = random.uniform(1, 2.4)
    spots: list[_Spot] = []
    things, names = (
        random.sample(word_list(f"places/{kind}"), len(cells)) for kind in ("furniture", "rooms")
    )
    named_share, kind = random.choice((0, 0.6, 1, 1)), random.choice(("", "", "room", "bay"))
    anchors = {b: a for a, b in links if b >= corridors}
    for (x, y), number in cells.items():
        if number in anchors:
            (from_x, from_y), before = list(cells)[anchors[number]], spots[anchors[number]]
            x_y = before.x + (x - from_x) * along * depth_scale, before.y + (y - from_y) * along * depth_scale
        else:
            x_y = x * along, y * along
        is_named = random.random() < named_share * (1 if number in rooms else 0.15)
        name = f"{kind} {number}" if kind and random.random() < 0.6 else names[number]
        thing = random.choice(things[: number + 1]) if random.random() < 0.1 else things[number]
        east, north = (each + random.gauss(0, jitter * along) for each in x_y)
        spots.append(_Spot(east, north, thing, name * is_named))
    for spot in spots:
        spot.x, spot.y = (
            spot.x * math.cos(angle) - spot.y * math.sin(angle),
            spot.x * math.sin(angle) + spot.y * math.cos(angle),
        )
    return spots, links


def _site(
    name: str, spots: Sequence[_Spot], links: Sequence[tuple[int, int]], has_captions: bool, random: Random
) -> Site:
    """A waypoint's captions show what stands there, and along each lane what stands at its end."""
    count, filler = (
        random.choice((4, 8, 8)),
        choose("(a wall|a white wall|a corridor|a wooden floor|a door)", random),
    )
    own_share, setting = (
        random.choice((0.3, 0.5, 1)),
        choose("(a|a corridor with a|a room with a|a hallway and a)", random),
    )
    captions = [
        [f"{setting} {spot.thing}" if random.random() < own_share else filler for _ in range(count)]
        for spot in spots
    ]
    for here, there in [*links, *((b, a) for a, b in links)]:
        bearing = math.atan2(spots[there].x - spots[here].x, spots[there].y - spots[here].y)
        captions[here][round(bearing / math.tau * count) % count] = f"{setting} {spots[there].thing}"
    waypoints = (
        Waypoint(
            str(n),
            (spot.x, spot.y),
            names=(spot.name,) * bool(spot.name),
            captions=tuple(captions[n]) * has_captions,
        )
        for n, spot in enumerate(spots)
    )
    return Site.of(name, waypoints, both_ways((str(a), str(b)) for a, b in links))


@cache
def _wordings() -> ConfigParser:
    wordings = ConfigParser(interpolation=None)
    wordings.read_string(files(__package__).joinpath("wordings.ini").read_text("utf-8"))
    return wordings


class _Speaker:
    """Makes up directions for random routes of a site. `words` has what each waypoint may be called."""

    def __init__(self, graph: Graph, words: Sequence[Sequence[str]], random: Random) -> None:
        self._graph, self._words, self._random = graph, [list(filter(None, each)) for each in words], random

    def episode(self, name: str) -> Episode | None:
        random, graph = self._random, self._graph
        ways = graph.ways_from(random.randrange(len(graph.viewpoints)))
        near = ways.nearest(random.choice((12, 30, 80)))[1:].tolist()
        # People send a robot into rooms more often than to a bend in a corridor.
        path = ways.path_to(random.choices(near, [4 if self._is_room(each) else 1 for each in near])[0])
        self._wordings = _wordings()[
            "en" if self._chance(_ENGLISH_SHARE) else random.choice(_wordings().sections()[1:])
        ]
        heading = (
            self._bearing(*path[:2]) + random.choice((0, 0, 0, 1, 2, 3)) * math.pi / 2 + random.gauss(0, 0.1)
        )
        goal = self._thing(path[-1])
        if goal and self._chance(0.12):
            clauses = [f"{self._say('go')} {goal}"]
        elif not 0 < len(clauses := self._directions(path, heading, goal)) <= _MOST_CLAUSES:
            return None
        ids = tuple(graph.viewpoints[waypoint] for waypoint in path)
        return Episode(name, name, graph.scan, self._sentence(clauses), ids, heading % math.tau)

    def _directions(self, path: Sequence[int], heading: float, goal: str) -> list[str]:
        """Returns the clauses that describe a path, or none if its goal is like its neighbours."""
        clauses: list[str] = []
        passed = Counter[str]()  # openings since the last turn
        is_terse, names_goal = self._chance(0.5), bool(goal) and self._chance(0.4)
        for step, (here, there) in enumerate(pairwise(path)):
            turn = math.remainder(self._bearing(here, there) - heading, math.tau)
            side = "" if abs(turn) < self._random.uniform(0.5, 0.85) else "right" if turn > 0 else "left"
            passed.update(self._openings(here, heading) if step else ())
            thing = self._thing(here) or self._thing(self._beside(here, path))
            if not step:
                clauses += self._setting_out(path, turn, side, is_terse)
            elif side:
                is_last = there == path[-1] or here == door_of(self._graph, path[-1])
                thing = goal if is_last and self._graph.names[path[-1]] and self._chance(0.08) else thing
                clauses.append(self._turning(here, heading, side, thing, passed, is_last))
                if is_last and not names_goal:
                    return clauses
            elif thing and not is_terse and self._chance(4 / len(path) + 0.2):
                clauses.append(f"{self._say('pass')} {thing}")
            heading, passed = heading + turn, Counter() if side else passed
        if self._is_room(path[-1]) and not names_goal:
            return [*clauses, self._say("end")]
        return [*clauses, f"{self._say('stop')} {goal}"] if goal else []

    def _setting_out(self, path: Sequence[int], turn: float, side: str, is_terse: bool) -> list[str]:
        if self._is_room(path[0]) and self._chance(0.35):
            return [self._say("leave", self._thing(path[0]) or self._say("thing", self._say("opening")))]
        if self._chance(0.08) and (thing := self._thing(self._random.choice(path[1:]))):
            return [f"{self._say('towards')} {thing}"]
        if is_terse and not self._chance(0.8 if side else 0.25):
            return []
        return [self._say("reverse" if abs(turn) > 2.4 else "turn" if side else "straight", side)]

    def _turning(
        self, here: int, heading: float, side: str, thing: str, passed: Counter[str], is_last: bool
    ) -> str:
        """Describes a turn by a landmark, by the corridor's end, or by counting the openings."""
        turning, (is_end, is_last_opening) = self._say("turn", side), self._ahead(here, heading, side)
        if is_end and sum(passed.values()) > 3 and self._chance(0.3):
            return self._say("turn at the end", turning)
        if passed[side] and (not thing or self._chance(0.5 if is_last else 0.15)):
            opening = self._say("on side", self._say("opening"), side)
            if is_last and is_last_opening and passed[side] > 1 and self._chance(0.4):
                return self._say("count", self._say("last"), opening)
            if is_last and passed["any"] <= _ORDINALS and self._chance(0.15):
                return self._say("count", self._say(str(passed["any"])), self._say("opening"))
            if passed[side] <= _ORDINALS and (is_last or passed[side] > 1):
                ordinal = "next" if passed[side] == 1 and self._chance(0.2) else str(passed[side])
                return self._say("count", self._say(ordinal), opening)
        if thing and is_last and self._chance(0.2):
            return self._say("beside", side, thing)
        return (
            self._say("turn at", turning, thing)
            if thing and (passed[side] > 1 or self._chance(0.8))
            else turning
        )

    def _ahead(self, here: int, heading: float, side: str) -> tuple[bool, bool]:
        """Returns whether the corridor ends here, and whether no later opening is on this side."""
        later: list[int] = []
        while onward := [
            w for w in self._graph.neighbours[here] if math.cos(self._bearing(here, w) - heading) > 0.8
        ]:
            later.append(here := onward[0])
        return not later, not any(side in self._openings(each, heading) for each in later)

    def _sentence(self, clauses: Sequence[str]) -> str:
        """Joins clauses, with a meaningless word here and there, as a new speaker will have."""
        random, opener = self._random, self._say("opener") if self._chance(0.2) else ""
        words = " ".join(
            [opener, *(f"{each} {self._say('join')}" for each in clauses[:-1]), clauses[-1]]
        ).split()
        for _ in range(random.choice((0, 0, 0, 1, 2))):
            words.insert(random.randrange(len(words) + 1), "".join(random.choices("qxzjk", k=5)))
        return " ".join(words) + random.choice((".", ""))

    def _openings(self, waypoint: int, heading: float) -> list[str]:
        sines = [
            math.sin(self._bearing(waypoint, other) - heading) for other in self._graph.neighbours[waypoint]
        ]
        sides = ["right"] * (max(sines) > 0.74) + ["left"] * (min(sines) < -0.74)
        return sides + ["any"] * bool(sides)

    def _beside(self, waypoint: int, path: Sequence[int]) -> int:
        """Returns a named room that opens off the path here, as "left at the kitchen" is said at its door."""
        rooms = [
            each for each in self._graph.neighbours[waypoint] if self._graph.names[each] and each not in path
        ]
        return self._random.choice(rooms) if rooms else waypoint

    def _thing(self, waypoint: int) -> str:
        return self._say("thing", self._random.choice(self._words[waypoint])) if self._words[waypoint] else ""

    def _is_room(self, waypoint: int) -> bool:
        return len(self._graph.neighbours[waypoint]) == 1

    def _bearing(self, start: int, end: int) -> float:
        dx, dy, _ = (self._graph.positions[end] - self._graph.positions[start]).tolist()
        return math.atan2(dx, dy)

    def _say(self, kind: str, *parts: str) -> str:
        said = (self._say(part) if part in ("left", "right") else part for part in parts)
        return self._random.choice(self._wordings[kind].split("|")).format(*said)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability
