"""Keys that are ignored, although they seem meant for one that is read."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from shared.records import Problems, Record, is_slip_for, read_records

# For each key that may be left out, what else people call it.
_OF_WAYPOINTS = {
    "names": "name|labels?|alias(es)?|titles?|(place|room)_?names?",
    "captions": "caption|descriptions?|views|observations?",
    "links": "neighbou?rs?|edges?|connections?|connected(_?to)?|adjacent|lanes?",
    "one_way": "one.?way.*|directed.*|unidirectional",
}
_OF_DEMONSTRATIONS = {
    "heading": ".*(heading|yaw|theta|bearing|orientation).*|(start_)?(angle|direction|facing|rotation)",
    "stops": "stop|halts?|stopovers?|stop_?at",
    "language": "lang|locale",
}
_ADVICE = {"heading": ", in radians clockwise from +y, which is pi/2 - yaw for a ROS yaw"}
_METRES = {"m", "meter", "meters", "metre", "metres"}

Remarks = Callable[[Record], Iterator[tuple[str, str]]]  # each a key, and what is amiss with it


def about_waypoint_keys(file: Path) -> Iterator[str]:
    return _once_each(file, _of_waypoint)


def about_demonstration_keys(file: Path) -> Iterator[str]:
    return _once_each(file, _of_demonstration)


def _once_each(file: Path, remarks: Remarks) -> Iterator[str]:
    seen = set()
    for record in read_records(file, Problems()):
        for key, remark in remarks(record) if isinstance(record.value, dict) else ():
            if key not in seen:
                seen.add(key)
                yield str(record.error(remark))


def _of_waypoint(record: Record) -> Iterator[tuple[str, str]]:
    yield from _misnamed(record, _OF_WAYPOINTS)
    if record.has("z") and len(record.field("position").as_list()) == 2:
        yield "z", "the key 'z' is ignored; give it as the third number of 'position'"
    for key in ("unit", "units"):
        if record.has(key) and str(record.value[key]).lower() not in _METRES:
            yield key, f"the key {key!r} is ignored; give 'position' in metres"


def _of_demonstration(record: Record) -> Iterator[tuple[str, str]]:
    yield from _misnamed(record, _OF_DEMONSTRATIONS)
    with Problems():  # a record that cannot be read is a problem already
        # Without a path id, such a heading is refused.
        if record.has("path_id") and abs(heading := record.field("heading").as_number()) > math.tau + 0.1:
            yield "heading", f"a heading of {heading:g} is more than a full turn; give radians, not degrees"
    if record.has("via") and not _via_is_on_path(record):
        yield "via", "the key 'via' is ignored, as it is not one waypoint of the path; 'stops' takes several"


def _via_is_on_path(record: Record) -> bool:
    with Problems():
        return record.field("via").as_name() in (step.as_name() for step in record.field("path").items())
    return False


def _misnamed(record: Record, aliases: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    for meant, pattern in aliases.items():
        for key in () if record.has(meant) else record.value:
            if (
                key != meant
                and _stands_for(key[:50], meant, pattern)
                and record.value[key] not in (None, "", [])
            ):
                yield key, f"the key {key[:50]!r} is ignored; did you mean {meant!r}{_ADVICE.get(meant, '')}?"


@lru_cache(maxsize=1024)
def _stands_for(key: str, meant: str, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, key.strip(), re.IGNORECASE)) or is_slip_for(key, meant)
