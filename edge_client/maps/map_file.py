"""Opens a map file, and tells its format by its content."""

from pathlib import Path
from typing import Literal

import yaml

from shared.errors import InputError
from shared.reading import MIB, read_text
from shared.records import Problems, Record, read_records
from shared.site.model import MAX_METRES

Format = Literal["nav2-graph", "rmf-graph", "lif", "occupancy"]

MAX_JSON_BYTES = 64 * MIB
MAX_YAML_BYTES = 8 * MIB
MAX_YAML_DEPTH = 50

_KEYS: dict[str, Format] = {
    "features": "nav2-graph",
    "levels": "rmf-graph",
    "layouts": "lif",
    "image": "occupancy",
}
_EXPECTED = (
    "expected a Nav2 route graph (GeoJSON), an Open-RMF navigation graph, a LIF file or a Nav2 map (YAML)"
)


def read_map_file(path: Path) -> tuple[Format, Record]:
    if path.suffix.lower() in (".pgm", ".png", ".bmp", ".jpg", ".jpeg"):
        raise InputError(f"{path}: a picture has no scale; give the map's YAML file, which names the picture")
    is_json = {".json", ".geojson", ".lif"} & {suffix.lower() for suffix in path.suffixes}
    content = _json(path) if is_json else _yaml(path)
    for key, kind in _KEYS.items():
        if isinstance(content, dict) and key in content:
            return kind, Record(path, "the map", content)
    raise InputError(f"{path}: has no 'features', 'levels', 'layouts' or 'image'; {_EXPECTED}")


def read_point(coordinates: Record) -> tuple[float, float]:
    """Returns the x and y that a list starts with."""
    point = [number.as_number() for number in coordinates.items()[:2]]
    if len(point) < 2 or max(map(abs, point)) > MAX_METRES:
        raise coordinates.error(f"expected x and y in metres, up to {MAX_METRES:g}")
    return point[0], point[1]


def _json(path: Path) -> object:
    read_text(path, MAX_JSON_BYTES)  # refuses what is too large for a map
    problems = Problems()
    records = list(read_records(path, problems))
    problems.raise_any()
    return records[0].value if len(records) == 1 else None


def _yaml(path: Path) -> object:
    """Parses YAML. Every scalar stays text, as in yaml-cpp: a room may be called `no` or `010`."""
    text, depth = read_text(path, MAX_YAML_BYTES), 0
    try:
        # libyaml's parser does not recurse, but what builds the values does, and would crash.
        for event in yaml.parse(text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise InputError(f"{path}: nested more than {MAX_YAML_DEPTH} levels deep")
        return yaml.load(text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{path}: {place}not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: holds control characters; {_EXPECTED}") from None
