"""What the page shows of a site."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from edge_client.maps.backdrop import backdrop_files
from edge_client.vehicles.location import STOREY_METRES
from edgenavi.console.demonstrations import Demonstrations
from edgenavi.console.site import Site
from shared.errors import InputError
from shared.navigation.graph import Graph
from shared.reading import file_stamp, read_text
from shared.records import Problems, Record


def describe_site(site: Site) -> dict[str, Any]:
    """A part that cannot be read is left out, and `problems` says why."""
    with site.history.lock:
        # The version comes first: if an editor saves meanwhile, the page's next edit is a conflict.
        version, scan, problems = site.history.version(), site.scan, Problems()
        view: dict[str, Any] = {"version": version, "scan": scan, "problems": problems}
        view |= site.history.labels(version)
        with problems:
            if scan:
                graph, closed = site.read_map()
                view |= {"waypoints": _waypoints(graph), "lanes": _lanes(graph)}
                view["closed"] = sorted((graph.index[a], graph.index[b]) for a, b in closed)
                with problems:
                    view["backdrop"] = _backdrop(site.folder, scan)
                view["demonstrations"] = _demonstrations(Demonstrations(site.folder, scan), graph)
        return view | {"problems": problems[:5]}


def _waypoints(graph: Graph) -> list[dict[str, Any]]:
    return [
        {"id": name, "x": x, "y": y, "z": z, "floor": floor, "names": names}
        for name, (x, y, z), floor, names in zip(
            graph.viewpoints, graph.positions.tolist(), _floors(graph), graph.names, strict=True
        )
    ]


def _floors(graph: Graph) -> list[str]:
    """Where floors have no names, a gap between heights parts them."""
    heights = np.unique(graph.positions[:, 2])
    upper_floors = heights[1:][np.diff(heights) > STOREY_METRES]
    if any(graph.floors) or not len(upper_floors):
        return list(graph.floors)
    return [f"Level {n + 1}" for n in np.searchsorted(upper_floors, graph.positions[:, 2], side="right")]


def _lanes(graph: Graph) -> list[tuple[int, int]]:
    return [(a, b) for a, others in enumerate(graph.neighbours) for b in others]


def _backdrop(folder: Path, scan: str) -> dict[str, Any] | None:
    picture, placing = backdrop_files(folder, scan)
    if not placing.exists():
        return None
    try:
        record = Record(placing, "the picture's place", json.loads(read_text(placing)))
    except ValueError:
        raise InputError(f"{placing}: is damaged; import the map again") from None
    return {
        "resolution": record.field("resolution").as_number(),
        "origin": [number.as_number() for number in record.field("origin").items()],
        "stamp": str(file_stamp(picture)[1]),
    }


def _demonstrations(demonstrations: Demonstrations, graph: Graph) -> list[dict[str, Any]]:
    return [
        {
            "key": each.key,
            "number": number,
            "instruction": str(instruction).encode(errors="replace").decode(),
            "route": each.path,
            "stops": [*each.stops, each.path[-1]],
            "heading": each.heading,
            "state": each.state(graph),
        }
        for each in demonstrations.all
        if each.path
        for number, instruction in enumerate(each.instructions)
    ]
