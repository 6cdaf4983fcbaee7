"""Describes a site as the page shows it."""

import math
import zlib
from collections import Counter
from typing import Any

import numpy as np

from edge_client.agents.planner.reader.words import keys_of
from edge_client.vehicles.location import STOREY_METRES
from edgenavi.console.differences import Parts, Values
from edgenavi.console.editing import Editor
from edgenavi.console.planning import Planning
from shared.navigation.graph import Graph
from shared.records import Problems
from shared.site.demonstrations import Demonstration
from shared.site.imports import ImportSettings
from shared.site.model import Site

MOST_MEANINGS = 200  # of the newest demonstrations, since each costs a plan


def describe_site(editor: Editor, tab: str) -> dict[str, Any]:
    """Returns the site for the page. A part that cannot be read is left out, and `problems` says why."""
    # The version comes first: if someone saves the map meanwhile, the page's next edit is a conflict.
    version, name, problems = editor.version(), editor.name, Problems()
    view: dict[str, Any] = {"version": version, "scan": name, "steps": editor.labels(tab)}
    view["import_settings"] = ImportSettings()
    if name:
        with problems:
            view |= _map(site := editor.store.read_map(name))
            with problems:
                view["import_settings"] = editor.store.read_import_settings(name)
                if backdrop := editor.store.read_backdrop(name):
                    stamp = str(zlib.crc32(backdrop.png))
                    view["backdrop"] = {
                        "resolution": backdrop.resolution,
                        "origin": backdrop.origin,
                        "stamp": stamp,
                    }
            taught = editor.store.read_demonstrations(name, problems)
            view["demonstrations"] = [_demonstration(each, site.graph) for each in taught]
            view["lost"] = _lost(*editor.lost())
    return view | {"problems": problems[:5]}


def describe_meanings(editor: Editor, planning: Planning) -> dict[str, dict[str, Any]]:
    """Returns by its key what the planner makes of each demonstration whose record does not show that.

    Those are the ones that share their words with another, and the ones whose stops are only implied.
    """
    graph = editor.graph()
    taught = editor.store.read_demonstrations(editor.required_name(), Problems())
    wordings = [keys_of(each.taught.instruction) for each in taught]
    uses = Counter(wordings)
    in_doubt = [
        each
        for each, wording in zip(taught, wordings, strict=True)
        if wording and (uses[wording] > 1 or each.taught.implied_stops != each.taught.stops)
    ]
    meanings = {}
    for each in in_doubt[-MOST_MEANINGS:]:
        episode = each.taught
        start = episode.path[0] if episode.path[0] in graph.index else graph.viewpoints[0]
        plan = planning.policy().plan(episode.instruction, start, episode.heading)
        counts = plan.demonstration == episode.instr_id
        is_implied = counts and plan.stops and episode.implied_stops != episode.stops
        meanings[each.key] = {"counts": counts} | ({"stops": plan.stops} if is_implied else {})
    return meanings


def _lost(parts: Parts, lost: Values) -> list[str]:
    """Returns the lost edits in words, names first. A waypoint's lanes go without saying."""

    def label(id_: str) -> str:
        waypoint = parts.site.waypoints.get(id_)
        return waypoint.names[0] if waypoint and waypoint.names else f"waypoint {id_}"

    whole = {part.id for part in lost if part.kind == "waypoint" and None in (parts[part], lost[part])}
    listed = [part for part in lost if part.kind == "name" or whole.isdisjoint(part.waypoints)]
    return [
        parts.describe(each, lost[each], label) for each in sorted(listed, key=lambda p: p.kind != "name")
    ]


def _map(site: Site) -> dict[str, Any]:
    graph = site.graph
    places = zip(graph.viewpoints, graph.positions.tolist(), _floors(graph), graph.names, strict=True)
    return {
        "waypoints": [
            {"id": id_, "x": x, "y": y, "z": z, "floor": floor, "names": names}
            for id_, (x, y, z), floor, names in places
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
        "past": episode.past,
        "intent": episode.intent,
        "avoid": episode.avoid,
        "actions": episode.actions,
        "heading": episode.heading % math.tau,
        "state": demonstration.state(graph),
    }
