"""Demonstrations: how their records are read and written, and what they mean once the map has changed.

The annotations of R2R, R4R, RxR and REVERIE are such records too, with ids of their own, so this one parser
reads them all.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, islice, pairwise
from pathlib import Path
from typing import Any, Literal

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph, fill_gaps, walk_faults
from shared.navigation.other_formats import refuse_other_format
from shared.records import Problems, Record, read_records
from shared.seeds import stable_hash

MAX_INSTRUCTION_LENGTH = 100_000
MAX_PATH_LENGTH = 10_000
INTENTS, ACTIONS = ("go", "stop", "none"), ("pick", "drop", "visit")

State = Literal["taught", "detour", "aside"]


@dataclass(frozen=True, slots=True)
class Demonstration:
    """An instruction with the route that someone taught for it.

    A change of the map never changes it. `on_map` works out what it means on the map as that is now.
    """

    taught: Episode
    record: Record | None = field(default=None, compare=False)  # shared by the instructions of one record
    predates_map: bool = field(default=False, compare=False)  # its file says that the map has changed since

    @property
    def key(self) -> str:
        """A hash of its content, by which an edit names it. It changes if someone else edits it first."""
        it = self.taught
        meaning = it.heading, it.path, it.stops, it.past, it.intent, it.avoid, it.actions
        return f"{stable_hash(it.instruction, repr(meaning)):016x}"

    @property
    def steps(self) -> set[tuple[str, str]]:
        """The lanes that it was taught on."""
        return set(pairwise(self.taught.path))

    def on_map(self, graph: Graph) -> Episode | None:
        """Returns the episode as taught, or with a detour through its stops, or None if there is none."""
        if not walk_faults(graph, self.taught.path):
            return self.taught
        path, stops = self.taught.path, self.taught.implied_stops
        ends = [0]
        for stop in stops[:-1]:
            ends.append(path.index(stop, ends[-1]))
        legs = [_detour(graph, path[first : last + 1]) for first, last in pairwise([*ends, len(path) - 1])]
        if not all(legs):
            return None
        return replace(self.taught, path=(path[0], *(step for leg in legs for step in leg[1:])), stops=stops)

    def state(self, graph: Graph) -> State:
        episode = self.on_map(graph)
        return "aside" if episode is None else "taught" if episode is self.taught else "detour"


def _detour(graph: Graph, leg: Sequence[str]) -> Sequence[str]:
    """Returns a route between the ends of a leg that keeps what it can of the leg, or nothing."""
    if not walk_faults(graph, leg):
        return leg
    if leg[0] not in graph.index or leg[-1] not in graph.index:
        return ()
    known = [waypoint for waypoint in leg if waypoint in graph.index]
    filled = fill_gaps(graph, known)
    # A route that turns back would read as an errand. That is meant only where every waypoint was picked out.
    is_outline = known == list(leg) and not any(graph.linked(a, b) for a, b in pairwise(leg))
    if len(filled) > 1 and not walk_faults(graph, filled) and (is_outline or len({*filled}) == len(filled)):
        return filled
    return () if leg[0] == leg[-1] else graph.shortest_path(leg[0], leg[-1])


def parse_demonstrations(
    records: Iterable[Record], only_site: str | None, problems: Problems
) -> Iterator[Demonstration]:
    """Yields one demonstration for each sound instruction, and adds what is wrong with others to `problems`.

    With `only_site`, records need not name their site.
    """
    places: dict[str, str] = {}
    numbered: Counter[str] = Counter()
    with problems:
        for record in records:
            if _is_continuous(record):
                raise InputError(
                    f"{record.file}: holds R2R-CE episodes, which have coordinates and no viewpoints; "
                    "only `edgenavi run --sim habitat` reads them"
                )
            try:
                for each in _parse(record, only_site, numbered, problems):
                    if first := places.get(name := each.taught.instr_id):
                        raise record.error(f"duplicate id {name!r}, first used in {first}")
                    places[name] = record.place
                    yield each
            except InputError as error:
                if not places:
                    refuse_other_format(record, "episodes", "R2R, R4R, RxR and REVERIE are")
                problems.append(str(error))


def format_demonstration(demonstration: Demonstration) -> dict[str, Any]:
    """Returns the record of a new demonstration. One that replaces another keeps that record's other keys."""
    episode, earlier = demonstration.taught, demonstration.record
    fields = _unwrapped(earlier).value if earlier else {}
    replaced = [
        "instructions",
        "detour",
        "stops",
        "intent",
        "avoid",
        "actions",
        "past",
        *["via"] * (str(fields.get("via")) in episode.path),
    ]
    fields = {key: value for key, value in fields.items() if key not in replaced}
    fields |= {"instruction": episode.instruction, "heading": episode.heading, "scan": episode.scan}
    fields["path"] = list(episode.path)
    optional = {
        "stops": list(episode.stops)
        * (bool(episode.stops[1:]) or (episode.intent == "go" and not episode.path[1:])),
        "intent": episode.intent * (episode.intent != "go"),
        "avoid": list(episode.avoid),
        "actions": list(episode.actions),
        "past": list(map(list, episode.past)),
    }
    return fields | {key: value for key, value in optional.items() if value}


def with_instructions(record: Record, instructions: Sequence[str]) -> dict[str, Any]:
    """Returns the fields of a record that lists several instructions, with only these left."""
    fields: dict[str, Any] = _unwrapped(record).value | {"instructions": list(instructions)}
    return record.value | {"record": fields} if _is_set_aside(record) else fields


def _is_set_aside(record: Record) -> bool:
    """Whether the record comes from a set-aside file, which wraps it together with its place in the split."""
    return record.has("record") and record.has("place") and not record.has("path")


def holds_continuous_episodes(path: Path) -> bool:
    """Whether this is an R2R-CE file."""
    return any(map(_is_continuous, islice(read_records(path, Problems()), 1)))


def _is_continuous(record: Record) -> bool:
    episodes = record.value["episodes"] if record.has("episodes") else [record.value]
    first = episodes[0] if isinstance(episodes, list) and episodes else None
    return isinstance(first, dict) and "start_position" in first and "path" not in first


def _unwrapped(record: Record) -> Record:
    return record.field("record") if _is_set_aside(record) else record


def _parse(
    stored: Record, only_site: str | None, numbered: Counter[str], problems: Problems
) -> Iterator[Demonstration]:
    record = _unwrapped(stored)
    taught = _taught_path(record)
    path = _path(taught or record.field("path"))
    scan = record.field("scan").as_name() if record.has("scan") or only_site is None else only_site
    published = record.has("path_id")
    # A hash of the path keeps a demonstration's id, and so what is held out, as others come and go.
    path_id = record.field("path_id").as_name() if published else f"{stable_hash(scan, *path):016x}"
    heading = record.field("heading").as_number() if published else _own_heading(record)
    language = record.field("language").as_text().strip() if record.has("language") else ""
    stops = _stops(record, path)
    meaning = (
        _intent(record, path),
        tuple(each.as_name() for each in record.listed("avoid")),
        _actions(record, stops),
        _past(record, stops),
    )
    for instr_id, text in _instructions(record, path_id, numbered):
        with problems:
            episode = Episode(
                instr_id, path_id, scan, _instruction(text), path, heading, language, stops, *meaning
            )
            yield Demonstration(episode, stored, predates_map=bool(taught) or record is not stored)


def _taught_path(record: Record) -> Record | None:
    """Returns the path that a stored detour replaced, unless someone has edited the detour since."""
    detour = record.value.get("detour") if record.has("detour") else None
    is_ours = (
        isinstance(detour, dict) and detour.get("taught") and detour.get("path") == record.value.get("path")
    )
    return record.field("detour").field("taught") if is_ours else None


def _stops(record: Record, path: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the stops with the goal last, which a record may leave out.

    `via` counts if it is on the path.
    """
    stops, reached = [], 0
    for stop in record.listed("stops"):
        if (waypoint := stop.as_name()) not in path[reached:]:
            raise stop.error(f"{waypoint!r} is not on the path{' after the stop before it' * bool(reached)}")
        reached = path.index(waypoint, reached)
        stops.append(waypoint)
    if record.has("via") and not stops:
        with suppress(InputError):
            stops = [via] if (via := record.field("via").as_name()) in path else []
    return tuple(stops) if stops[-1:] == [path[-1]] else (*stops, path[-1])


def _intent(record: Record, path: tuple[str, ...]) -> str:
    """Returns the intent. Without one, a path of one waypoint and no stops means "do not move"."""
    if (intent := record.optional("intent")) is None:
        return "go" if path[1:] or record.listed("stops") else "none"
    if (said := _one_of(intent, INTENTS)) != "go" and path[1:]:
        raise intent.error(
            f"{said!r} means that the robot does not move, so the path must be its start alone"
        )
    return said


def _actions(record: Record, stops: Sequence[str]) -> tuple[str, ...]:
    actions = tuple(_one_of(action, ACTIONS) for action in record.listed("actions"))
    if actions and len(actions) != len(stops):
        raise record.field("actions").error(
            f"needs one action for each of the {len(stops)} stops, the goal too"
        )
    return actions


def _past(record: Record, stops: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    past = tuple(tuple(each.as_name() for each in leg.one_or_more()) for leg in record.listed("past"))
    if past and len(past) != len(stops):
        raise record.field("past").error(
            f"needs one list of waypoints for each of the {len(stops)} stops, the goal too"
        )
    return past


def _one_of(field: Record, choices: Sequence[str]) -> str:
    if (text := field.as_text().strip().lower()) not in choices:
        raise field.error(f"is {text!r:.40}, and must be one of {', '.join(choices)}")
    return text


def _reverie_id(record: Record) -> str | None:
    """Returns the id of a REVERIE record, of which there is one for each object at a path's end."""
    if record.has("instruction"):
        return None
    if record.has("objId") and record.has("path_id") and not record.has("id"):  # as DUET stores it
        return f"{record.field('path_id').as_name()}_{record.field('objId').as_name()}"
    is_test = len(record.value["path"]) == 1 and record.has("scan") and not record.has("path_id")
    return record.field("id").as_name() if record.has("id") and (record.has("objId") or is_test) else None


def _own_heading(record: Record) -> float:
    if (heading := record.optional("heading")) is None:
        return 0.0
    if abs(radians := heading.as_number()) > math.tau + 0.1:
        raise heading.error(f"{radians:g} is more than a full turn; give radians, not degrees")
    return radians


def _instructions(record: Record, path_id: str, numbered: Counter[str]) -> list[tuple[str, Record]]:
    """Returns each instruction with its id: the one that the record gives, or else <path id>_<count>."""
    if record.has("instruction") or not record.has("instructions"):
        instructions = [record.field("instruction")]
    elif not (instructions := record.field("instructions").items()):
        raise record.error("has no instructions")
    for key in ("instr_id", "instruction_id"):
        if record.has(key) and len(instructions) == 1:
            return [(record.field(key).as_name(), instructions[0])]
    if prefix := _reverie_id(record):
        return [(f"{prefix}_{number}", text) for number, text in enumerate(instructions)]
    # R2R numbers within a record, so a path id that comes twice shows up as a duplicate.
    first = 0 if record.has("path_id") and not record.has("instruction") else numbered[path_id]
    numbered[path_id] += len(instructions)
    return [(f"{path_id}_{number}", text) for number, text in enumerate(instructions, first)]


def _instruction(instruction: Record) -> str:
    text = instruction.as_text()
    if not text.strip():
        raise instruction.error("the instruction is empty")
    if len(text) > MAX_INSTRUCTION_LENGTH:
        raise instruction.error(f"longer than the limit of {MAX_INSTRUCTION_LENGTH:,} characters")
    return text


def _path(path: Record) -> tuple[str, ...]:
    if not 0 < len(path.as_list()) <= MAX_PATH_LENGTH:
        raise path.error(f"has {len(path.value):,} waypoints, and a path has 1 to {MAX_PATH_LENGTH:,}")
    return tuple(waypoint for waypoint, _ in groupby(step.as_name() for step in path.items()))
