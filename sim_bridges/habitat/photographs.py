"""Renders every viewpoint's 36 views into the folders that `features extract` reads."""

from collections.abc import Callable
from pathlib import Path

from PIL import Image

from shared.errors import InputError
from shared.navigation.graph import Graph
from sim_bridges.habitat.coordinates import to_habitat
from sim_bridges.habitat.renderer import Renderer


def photograph(
    renderer: Renderer, graph: Graph, scene: Path, out: Path, on_viewpoint: Callable[[], None] = lambda: None
) -> None:
    if unfit := [name for name in graph.viewpoints if "/" in name or name.startswith(".")]:
        raise InputError(
            f"{graph.scan}: viewpoint {unfit[0]!r} cannot be a folder's name; give it another id"
        )
    for viewpoint, position in zip(graph.viewpoints, graph.positions, strict=True):
        folder = out / graph.scan / viewpoint
        folder.mkdir(parents=True, exist_ok=True)
        for view, picture in enumerate(renderer.views(scene, to_habitat(position))):
            Image.fromarray(picture).save(folder / f"{view:02}.jpg", quality=95, subsampling=0)
        on_viewpoint()
