"""Writes graphs as MatterSim reads them.

MatterSim aborts the process on a file that it cannot parse or find, and loads every house that `scans.txt`
lists. A copy of just the graphs in use avoids both, and lets it walk any building that we can read.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from shared.navigation.graph import Graph


def write_connectivity(folder: Path, graphs: Iterable[Graph]) -> None:
    names = []
    for graph in graphs:
        names.append(file_name(graph.scan))
        nodes = [_node(graph, number) for number in range(len(graph.viewpoints))]
        (folder / f"{names[-1]}_connectivity.json").write_text(json.dumps(nodes, ensure_ascii=False), "utf-8")
    (folder / "scans.txt").write_text("\n".join(names))


def file_name(scan: str) -> str:
    """`scans.txt` is split at any white space, which the name of a user's building may hold."""
    return scan.encode().hex()


def _node(graph: Graph, number: int) -> dict[str, object]:
    x, y, z = graph.positions[number].tolist()
    linked = [False] * len(graph.viewpoints)
    for other in graph.neighbours[number]:
        linked[other] = True
    return {
        "image_id": graph.viewpoints[number],
        "pose": [1, 0, 0, x, 0, 1, 0, y, 0, 0, 1, z, 0, 0, 0, 1],
        "included": True,
        "unobstructed": linked,
    }
