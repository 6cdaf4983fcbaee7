"""Training episodes that a robot makes for itself.

Recombined demonstrations keep the network from learning that every goal is as far away as theirs.
Instructions made up from the site's graph, names and captions teach it what directions mean here without any
demonstration.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from random import Random

from edge_client.agents.planner.features import landmark_key, sentence_ends
from edge_client.agents.planner.language.following import door_of
from edge_client.agents.planner.language.scenery import Scenery, bearing
from edge_client.agents.planner.memory import halts_of
from edge_client.agents.planner.scoring import SiteIndex
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words
from shared.seeds import stable_hash

_DETOUR_METRES = 3.0


def recombined(graph: Graph, shown: Sequence[Episode], share: float, random: Random) -> list[Episode]:
    """Returns nearer and farther goals, up to this share of each. They are held out with their sources."""
    split = [
        (episode, " ".join(words[: ends[-1] + 1]), " ".join(words[ends[-1] + 1 :]))
        for episode in random.sample(shown, len(shown))
        for words in [split_words(episode.instruction)]
        if (ends := sentence_ends(words))
    ]
    count = round(share * len(split))
    endings = [
        each for episode, _, last in split[:count] for each in _from_anywhere(graph, episode, last, random)
    ]
    by_start = defaultdict(list)
    for episode, _, _ in split:
        by_start[graph.index[episode.path[0]]].append(episode)
    joined: list[Episode] = []
    for episode, way, _ in split:
        if len(joined) < count:
            goal = graph.index[episode.path[-1]]
            onward = [each for start in (goal, *graph.neighbours[goal]) for each in by_start[start]]
            joined += _carried_on(graph, episode, way, onward)[:1]
    return endings + joined


def _from_anywhere(graph: Graph, episode: Episode, ending: str, random: Random) -> Iterator[Episode]:
    """Yields the last sentence alone, such as "wait by the piano", with its goal from a random start."""
    if path := graph.shortest_path(random.choice(graph.viewpoints), episode.path[-1]):
        yield replace(
            episode, instruction=ending, path=tuple(path), stops=(), heading=random.uniform(0, math.tau)
        )


def _carried_on(graph: Graph, first: Episode, way: str, onward: Sequence[Episode]) -> list[Episode]:
    """Returns its directions joined with another's, wherever the two make one long shortest route."""
    start, middle = first.path[0], first.path[-1]
    return [
        replace(
            first,
            instruction=f"{way} {second.instruction}",
            path=tuple(graph.shortest_path(start, goal)),
            stops=(),
        )
        for second in onward
        for goal in [second.path[-1]]
        for parts in [graph.length((start, middle, second.path[0], goal))]
        if parts < graph.distance(start, goal) + _DETOUR_METRES
    ]


_SHARE_SHOWN = 0.15  # demonstrations are repeated up to this share, as they alone have the site's own wording
_NEAREST = (12, 40, 120)  # a goal is among this many
_MOST_CLAUSES = 8
_ORDINALS = ("first", "second", "third", "fourth")

_WORDINGS = {
    "opener": "please|could you|now|can you|i need you to|hey robot ,|ok",
    "go": "go to|go to|head to|drive over to|move to|come to|take this to|find|get to|",
    "turn": "turn {0}|turn {0}|go {0}|take a {0}|{0}|make a {0}|head {0}|bear {0}|turn to the {0}",
    "turn at": "{0} at {1}|{0} at {1}|at {1} {0}|when you reach {1} {0}|go to {1} and {0}|{0} after {1}",
    "reverse": "turn around|turn round|go back|turn back|make a u turn",
    "straight": "go straight|go straight ahead|straight on|go forward|keep going|head straight",
    "pass": "pass|go past|continue past|past|walk by|go through|keep going past|drive past",
    "stop": "stop at|wait at|stop by|stop near|go to|stop in|wait next to|park at|go into|to",
    "end": "go to the end|stop at the end|go straight to the end|carry on to the far end",
    "count": "take the {0} {1}|take the {0} {1}|the {0} {1}|go through the {0} {1}|it is the {0} {1}|{0} {1}",
    "opening": "door|door|doorway|room|opening|turn|aisle|exit|one|office|desk",
    "on side": "{0} on the {1}|{0} on your {1}|{0} to the {1}|{1}",
    "join": ",|,|, then|and|then|.|. then|and then",
}


def training_episodes(index: SiteIndex, count: int, seed: int) -> list[Episode]:
    """Returns demonstrations and made-up episodes, or only the former where no place has a name."""
    shown = index.memory.current
    if (shown and not index.reader) or not count or not index.graph.lengths.nnz:
        return shown
    single = [episode for episode in shown if not halts_of(episode)]  # an errand's stops are read by rule
    speaker = _Speaker(index, Random(stable_hash(seed, "own instructions", index.graph.scan)))
    made = [episode for number in range(count) if (episode := speaker.episode(f"own-{number}"))]
    return [*single * max(1, int(_SHARE_SHOWN * len(made) / max(len(single), 1))), *made]


class _Speaker:
    """Makes up directions for random routes of a site."""

    def __init__(self, index: SiteIndex, random: Random) -> None:
        self._graph, self._random = index.graph, random
        self._scenery = index.reader.scenery if index.reader else Scenery(index.graph, index.site.captions)
        self._names: dict[int, list[str]] = defaultdict(list)
        for name, waypoints in index.reader.gazetteer.names.items() if index.reader else ():
            for waypoint in waypoints:  # Only words that the network is not told of: names stay at home.
                self._names[waypoint].append(" ".join(filter(landmark_key, name)) or "place")

    def episode(self, name: str) -> Episode | None:
        random, graph = self._random, self._graph
        ways = graph.ways_from(random.randrange(len(graph.viewpoints)))
        if not (near := ways.nearest(random.choice(_NEAREST))[1:].tolist()):
            return None
        # People send a robot into rooms more often than to a bend in a corridor.
        weights = [4 if len(graph.neighbours[each]) == 1 or each in self._names else 1 for each in near]
        path = ways.path_to(random.choices(near, weights)[0])
        onward = bearing(graph, path[0], random.choice([path[1], random.choice(graph.neighbours[path[0]])]))
        heading = random.choice([onward, onward, onward + math.pi, random.uniform(0, math.tau)]) % math.tau
        goal = self._thing(path[-1])
        if goal and self._chance(0.15):
            clauses = [f"{self._say('go')} {goal}"]
        elif not 0 < len(clauses := self._directions(path, heading, goal)) <= _MOST_CLAUSES:
            return None
        ids = tuple(graph.viewpoints[waypoint] for waypoint in path)
        return Episode(name, name, graph.scan, self._sentence(clauses), ids, heading)

    def _directions(self, path: Sequence[int], heading: float, goal: str) -> list[str]:
        """Returns the clauses that describe a path, or none if its goal is like its neighbours."""
        clauses: list[str] = []
        passed = Counter[str]()  # openings since the last turn
        is_terse, names_goal = self._chance(0.5), bool(goal) and self._chance(0.4)
        for step, (here, there) in enumerate(pairwise(path)):
            turn = math.remainder(bearing(self._graph, here, there) - heading, math.tau)
            side = "" if abs(turn) < self._random.uniform(0.5, 0.85) else "right" if turn > 0 else "left"
            passed.update(self._openings(here, heading) if step else ())
            heading, thing = heading + turn, self._thing(here) or self._thing(self._beside(here, path))
            if step and side:
                is_last = there == path[-1] or here == door_of(self._graph, path[-1])
                clauses.append(self._turning(side, thing, passed, is_last))
                if is_last and not names_goal:
                    return clauses
            elif not step and (not is_terse or self._chance(0.8 if side else 0.2)):
                clauses.append(
                    self._say("reverse" if abs(turn) > 2.4 else "turn" if side else "straight", side)
                )
            elif step and thing and not is_terse and self._chance(4 / len(path) + 0.2):
                clauses.append(f"{self._say('pass')} {thing}")
            passed = Counter() if side else passed
        if len(self._graph.neighbours[path[-1]]) == 1 and not names_goal:
            return [*clauses, self._say("end")]
        return [*clauses, f"{self._say('stop')} {goal}"] if goal else []

    def _turning(self, side: str, thing: str, passed: Counter[str], is_last: bool) -> str:
        """Describes a turn by a landmark, or by counting the openings."""
        if 0 < passed[side] <= len(_ORDINALS) and (not thing or self._chance(0.5 if is_last else 0.15)):
            if is_last and passed["any"] <= len(_ORDINALS) and self._chance(0.2):
                return self._say("count", _ORDINALS[passed["any"] - 1], self._say("opening"))
            if is_last or passed[side] > 1:
                opening = self._say("on side", self._say("opening"), side)
                return self._say("count", _ORDINALS[passed[side] - 1], opening)
        return self._say("turn at", self._say("turn", side), thing) if thing else self._say("turn", side)

    def _sentence(self, clauses: Sequence[str]) -> str:
        """Joins clauses, with a meaningless word here and there, as a new speaker will have."""
        random, opener = self._random, self._say("opener") if self._chance(0.2) else ""
        words = " ".join(
            [opener, *(f"{each} {self._say('join')}" for each in clauses[:-1]), clauses[-1]]
        ).split()
        for _ in range(random.choice((0, 0, 0, 1, 2))):
            words.insert(random.randrange(len(words) + 1), f"x{random.randrange(500)}")
        return " ".join(words) + random.choice((".", ""))

    def _openings(self, waypoint: int, heading: float) -> list[str]:
        graph = self._graph
        sines = [math.sin(bearing(graph, waypoint, other) - heading) for other in graph.neighbours[waypoint]]
        sides = ["right"] * (max(sines) > 0.74) + ["left"] * (min(sines) < -0.74)
        return sides + ["any"] * bool(sides)

    def _beside(self, waypoint: int, path: Sequence[int]) -> int:
        """Returns a named room that opens off the path here, as "left at the kitchen" is said at its door."""
        rooms = [
            each for each in self._graph.neighbours[waypoint] if each in self._names and each not in path
        ]
        return self._random.choice(rooms) if rooms else waypoint

    def _thing(self, waypoint: int) -> str:
        """Returns one of the waypoint's names, or of the rarer things that stand there."""
        rarities = {thing: self._scenery.rarity(thing) for thing in self._scenery.things[waypoint]}
        things = {thing: rarity**2 for thing, rarity in rarities.items() if rarity > 0.1}
        if waypoint in self._names and (not things or self._chance(0.4)):
            return f"the {self._random.choice(self._names[waypoint])}"
        if not things:
            return ""
        words = self._random.choices(list(things), list(things.values()))[0][-3:]
        return f"the {' '.join(words[self._random.randrange(len(words)) if self._chance(0.4) else 0 :])}"

    def _say(self, kind: str, *parts: str) -> str:
        return self._random.choice(_WORDINGS[kind].split("|")).format(*parts)

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability
