"""Reads and writes the records of a site's map: its waypoints with their lanes, rules, names and captions."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from shared.errors import InputError, did_you_mean
from shared.records import PROBLEMS_SHOWN, Problems, Record, is_slip_for
from shared.site.model import MAX_METRES, Lane, Site, Waypoint, both_ways
from shared.site.rules import NO_WAYPOINT_RULES, LaneRules, WaypointRules, as_fields, parse_as

MAX_NAMES = 100  # of one waypoint
MAX_NAME_TEXT = 1_000  # characters
MAX_CAPTIONS = 360  # of one waypoint
MAX_CAPTION_LENGTH = 10_000

_LANE_KEYS = ("links", "one_way", "closed")
_KNOWN_KEYS = {"id", "position", "floor", "names", "imported_names", "captions", *_LANE_KEYS}

Fields = dict[str, Any]


def parse_map(name: str, records: Sequence[Record]) -> Site:
    """Returns the site that these waypoints make up. A one-way lane overrides a link between the same two."""
    ids = dict.fromkeys(unique_ids(records, "id"))
    waypoints: list[Waypoint] = []
    listed: dict[str, set[Lane]] = {key: set() for key in _LANE_KEYS}
    lane_rules: dict[Lane, LaneRules] = {}
    problems = Problems()
    for start, record in zip(ids, records, strict=True):
        with problems:
            waypoints.append(_waypoint(start, record, len(waypoints[0].position) if waypoints else 0))
            lane_rules |= {(start, end): rules for end, rules in _lane_rules(record, ids)}
        for key, lanes in listed.items():
            for link in record.listed(key):
                with problems:
                    if (end := link.as_name()) in ids:
                        lanes.add((start, end))
                    elif key != "closed":
                        # Advice compares the id with every other, so only the first few slips get it.
                        advice = f"; {did_you_mean(end, ids)}" if len(problems) < PROBLEMS_SHOWN else ""
                        raise link.error(f"there is no waypoint {end!r}{advice}")
    problems.raise_any()
    if len(records) > 1 and not any(listed.values()):
        raise records[0].error("no waypoint has 'links' or 'one_way', so there is nowhere to go")
    site = Site.of(
        name, waypoints, both_ways(listed["links"]) - both_ways(listed["one_way"]) | listed["one_way"]
    )
    # A lane that someone has listed again by hand is open.
    return replace(site, closed=frozenset(listed["closed"] - site.lanes)).with_lane_rules(lane_rules)


def format_map(site: Site, earlier: Site, records: Mapping[str, Fields]) -> list[Fields]:
    """Returns the site's records, given those of its `earlier` state.

    What has not changed stays as written.
    """
    now, before = waypoint_fields(site), waypoint_fields(earlier)
    # A link may be listed at either of its ends, so when any lane changes, all are written anew.
    has_new_lanes = (site.lanes, site.closed) != (earlier.lanes, earlier.closed)
    renewed = _LANE_KEYS if has_new_lanes or now.keys() != before.keys() else ()
    formatted = []
    for name, fields in now.items():
        was = before.get(name, {})
        kept = {k: v for k, v in records.get(name, {}).items() if k in fields or k not in (*was, *renewed)}
        changed = {k: v for k, v in fields.items() if k in renewed or was.get(k) != v}
        if "names" in changed and "imported_names" in fields:
            changed["imported_names"] = fields["imported_names"]
        formatted.append(kept | changed)
    return formatted


def waypoint_fields(site: Site) -> dict[str, Fields]:
    """Returns each waypoint's record by its id, as we would write it."""
    order = {name: number for number, name in enumerate(site.waypoints)}
    ends: dict[str, Fields] = defaultdict(lambda: {"links": []})
    for a, b in sorted(site.lanes | site.closed, key=lambda lane: order[lane[1]]):
        key = "closed" if (a, b) in site.closed else "links" if (b, a) in site.lanes else "one_way"
        ends[a].setdefault(key, []).append(b)
    for a, b in sorted(site.lane_rules, key=lambda lane: order[lane[1]]):
        ends[a].setdefault("lane_rules", {})[b] = as_fields(site.lane_rules[a, b])
    return {name: _own_fields(each) | ends[name] for name, each in site.waypoints.items()}


def listed_lanes(records: Iterable[Record]) -> set[Lane]:
    """Returns every lane that the sound records list, open or closed, wherever it leads."""
    lanes: set[Lane] = set()
    for record in records:
        with Problems():
            start = record.field("id").as_name()
            lanes.update((start, end.as_name()) for key in _LANE_KEYS for end in record.listed(key))
    return lanes


def parse_captions(records: Iterable[Record], problems: Problems) -> dict[str, tuple[str, ...]]:
    """Returns captions by waypoint, from an object that maps ids to them or from records that have an id."""
    captions: dict[str, tuple[str, ...]] = {}
    for record in records:
        with problems:
            for name, texts in _caption_entries(record):
                with problems:
                    if name in captions:
                        raise texts.error(f"duplicate id {name!r}")
                    captions[name] = _captions(texts)
    return captions


def unique_ids(records: Iterable[Record], key: str) -> list[str]:
    places: dict[str, str] = {}
    problems = Problems()
    for record in records:
        with problems:
            if (name := record.field(key).as_name()) in places:
                raise record.error(f"duplicate id {name!r}, first used in {places[name]}")
            places[name] = record.place
    problems.raise_any()
    return list(places)


def parse_metres(coordinate: Record) -> float:
    if abs(metres := coordinate.as_number()) > MAX_METRES:
        raise coordinate.error(f"{metres:g} m is beyond the limit of {MAX_METRES:g} m")
    return metres


def _waypoint(name: str, record: Record, axes: int) -> Waypoint:
    """`axes` is how many coordinates the waypoints before it have, or 0 for the first."""
    position = record.field("position")
    if len(position.as_list()) not in (2, 3):
        raise position.error("expected [x, y] or [x, y, z], in metres")
    if axes not in (0, len(position.value)):
        raise position.error("give z for every waypoint or for none")
    record.optional("links")  # refuses a misspelling of the key
    ours = _KNOWN_KEYS | _keys_of_rules(record)
    waypoint = Waypoint(
        name,
        tuple(map(parse_metres, position.items())),
        _floor(record),
        _names(record, "names"),
        _captions(record.field("captions")) if record.has("captions") else (),
        {key: value for key, value in record.value.items() if key not in ours},
        parse_as(record.field("rules"), WaypointRules) if "rules" in ours else NO_WAYPOINT_RULES,
    )
    # Without the key, we can still tell a name from Open-RMF: it is the id of a waypoint that has a floor.
    unmarked = (name,) if waypoint.floor else ()
    marked = _names(record, "imported_names") if record.has("imported_names") else unmarked
    imported = [each for each in waypoint.names if each in marked]
    return waypoint.with_names((each for each in waypoint.names if each not in marked), imported)


def _keys_of_rules(waypoint: Record) -> set[str]:
    """Returns which of `rules` and `lane_rules` hold rules. One that names no rule is the user's own."""

    def names_a_rule(value: object, kind: type[LaneRules | WaypointRules]) -> bool:
        keys = value if isinstance(value, dict) else ()
        return any(is_slip_for(key[:50], rule) for key in keys for rule in kind.__struct_fields__)

    keys = {"rules"} if names_a_rule(waypoint.value.get("rules"), WaypointRules) else set()
    lanes = waypoint.value.get("lane_rules")
    if isinstance(lanes, dict) and any(names_a_rule(rules, LaneRules) for rules in lanes.values()):
        keys.add("lane_rules")
    return keys


def _lane_rules(waypoint: Record, ids: Mapping[str, None]) -> Iterator[tuple[str, LaneRules]]:
    if "lane_rules" in _keys_of_rules(waypoint):
        listed = waypoint.field("lane_rules")
        for key in listed.value:
            if (end := replace(listed, value=key).as_name()) not in ids:
                raise listed.error(f"there is no waypoint {end!r}; {did_you_mean(end, ids)}")
            yield end, parse_as(listed.field(key), LaneRules)


def _own_fields(waypoint: Waypoint) -> Fields:
    optional = {"floor": waypoint.floor, "names": list(waypoint.names), "captions": list(waypoint.captions)}
    given: Fields = {key: value for key, value in optional.items() if value}
    if waypoint.imported_names or (waypoint.floor and waypoint.id in waypoint.names):
        given["imported_names"] = list(waypoint.imported_names)
    if waypoint.rules != NO_WAYPOINT_RULES:
        given["rules"] = as_fields(waypoint.rules)
    return {"id": waypoint.id, "position": list(waypoint.position), **given, **waypoint.extra}


def _names(waypoint: Record, key: str) -> tuple[str, ...]:
    """Returns what people call the waypoint. A room's number is a name too."""
    texts = [
        name.as_name() if type(name.value) in (int, float) else " ".join(name.as_text().split())
        for name in waypoint.listed(key)
    ]
    if len(texts) > MAX_NAMES or any(len(text) > MAX_NAME_TEXT for text in texts):
        raise waypoint.error(
            f"a waypoint has at most {MAX_NAMES} names, of {MAX_NAME_TEXT:,} characters each"
        )
    return tuple(dict.fromkeys(filter(None, texts)))


def _floor(waypoint: Record) -> str:
    """Returns the floor's label. It is only shown, so one that is no text or whole number is passed over."""
    if waypoint.has("floor"):
        with suppress(InputError):
            return waypoint.field("floor").as_name()
    return ""


def _caption_entries(record: Record) -> Iterator[tuple[str, Record]]:
    if record.has("id") and (record.has("captions") or record.has("position")):
        if record.has("captions"):
            yield record.field("id").as_name(), record.field("captions")
    elif isinstance(record.value, dict):
        for key, texts in record.value.items():
            # Anything but a list is a note beside the viewpoints. Were it one, it is reported as missing.
            if isinstance(texts, list):
                viewpoint = Record(record.file, record.place, key).as_name()
                yield viewpoint, Record(record.file, f"viewpoint {viewpoint}", texts)
    else:
        raise record.error("expected an object that maps each viewpoint to a list of captions")


def _captions(captions: Record) -> tuple[str, ...]:
    texts = tuple(caption.as_text().replace("\r\n", "\n") for caption in captions.one_or_more())
    if len(texts) > MAX_CAPTIONS:
        raise captions.error(f"has {len(texts)} captions, and a waypoint has at most {MAX_CAPTIONS}")
    if max(map(len, texts), default=0) > MAX_CAPTION_LENGTH:
        raise captions.error(f"a caption is longer than the limit of {MAX_CAPTION_LENGTH:,} characters")
    return texts
