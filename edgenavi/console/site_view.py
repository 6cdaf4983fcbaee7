"""Describes a site as the page shows it."""

import math
import zlib
from typing import Any

import numpy as np

from edge_client.vehicles.location import STOREY_METRES
from edgenavi.console.editing import Editor
from shared.navigation.graph import Graph
from shared.records import Problems
from shared.site.demonstrations import Demonstration
from shared.site.model import Site


def describe_site(editor: Editor) -> dict[str, Any]:
    """Returns the site for the page. A part that cannot be read is left out, and `problems` says why."""
    # The version comes first: if someone saves the map meanwhile, the page's next edit is a conflict.
    version, name, problems = editor.version(), editor.name, Problems()
    view: dict[str, Any] = {"version": version, "scan": name, **editor.labels()}
    if name:
        with problems:
            view |= _map(site := editor.store.read_map(name))
            with problems:
                if backdrop := editor.store.read_backdrop(name):
                    stamp = str(zlib.crc32(backdrop.png))
                    view["backdrop"] = {
                        "resolution": backdrop.resolution,
                        "origin": backdrop.origin,
                        "stamp": stamp,
                    }
            taught = editor.store.read_demonstrations(name, problems)
            view["demonstrations"] = [_demonstration(each, site.graph) for each in taught]
    return view | {"problems": problems[:5]}


def _map(site: Site) -> dict[str, Any]:
    graph = site.graph
    places = zip(graph.viewpoints, graph.positions.tolist(), _floors(graph), graph.names, strict=True)
    return {
        "waypoints": [
            {"id": name, "x": x, "y": y, "z": z, "floor": floor, "names": names}
            for name, (x, y, z), floor, names in places
        ],
        "lanes": [(a, b) for a, others in enumerate(graph.neighbours) for b in others],
        "closed": sorted(
            (graph.index[a], graph.index[b]) for a, b in site.closed if (b, a) not in site.lanes
        ),
    }


def _floors(graph: Graph) -> list[str]:
    """Returns each waypoint's floor. Where floors have no names, a gap between heights parts them."""
    heights = np.unique(graph.positions[:, 2])
    upper_floors = heights[1:][np.diff(heights) > STOREY_METRES]
    if any(graph.floors) or not len(upper_floors):
        return list(graph.floors)
    return [f"Level {n + 1}" for n in np.searchsorted(upper_floors, graph.positions[:, 2], side="right")]


def _demonstration(demonstration: Demonstration, graph: Graph) -> dict[str, Any]:
    episode = demonstration.on_map(graph) or demonstration.taught
    return {
        "key": demonstration.key,
        "instruction": episode.instruction,
        "route": episode.path,
        "stops": episode.stops,
        "heading": episode.heading % math.tau,
        "state": demonstration.state(graph),
    }
