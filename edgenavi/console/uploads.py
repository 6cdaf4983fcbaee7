"""Sorts the files that someone chose in the page into the arguments of an import."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

import yaml
from werkzeug.datastructures import FileStorage

from edge_client.maps.importing import ImportOptions
from edge_client.maps.map_file import read_map_file
from shared.errors import InputError
from shared.records import Record

_PICTURE = re.compile(r"\.(p[gnpb]m|png|bmp|jpe?g|tiff?|gif)$", re.IGNORECASE)
_MASK = re.compile(r"keep.?out|mask", re.IGNORECASE)


def store_uploads(
    uploads: Iterable[FileStorage], folder: Path, radius: float | None
) -> tuple[Path, ImportOptions]:
    """Returns the map to import, and how to import it."""
    files = []
    for upload in uploads:
        files.append(folder / _last_part(upload.filename or ""))
        upload.save(files[-1])
    graphs: list[Path] = []
    floor_plans: list[Path] = []
    for file in files:
        if not _PICTURE.search(file.name):
            kind, content = read_map_file(file)
            if kind == "occupancy":
                _point_at_upload(content, files)
            (floor_plans if kind == "occupancy" else graphs).append(file)
    if not graphs and not floor_plans:
        raise InputError("a picture has no scale: choose it together with the YAML file that belongs to it")
    masks = [file for file in floor_plans if _MASK.search(file.name) and len(floor_plans) > 1]
    floor_plans = [file for file in floor_plans if file not in masks]
    if len(graphs) > 1 or len(floor_plans) > 1 or len(masks) > 1:
        raise InputError("choose one map at a time; a keep-out mask needs 'keepout' in its file's name")
    if graphs:
        if masks:
            raise InputError(
                f"{masks[0].name}: a route graph has its lanes already, and takes no keep-out mask"
            )
        return graphs[0], ImportOptions(over=next(iter(floor_plans), None))
    return floor_plans[0], ImportOptions(radius=radius, keepout=next(iter(masks), None))


def _point_at_upload(description: Record, files: list[Path]) -> None:
    """Points a map at its uploaded picture.

    Its `image` is a path on the robot, which must not be read here.
    """
    picture = _last_part(description.field("image").as_text())
    if picture not in (file.name for file in files):
        raise InputError(f"{description.file.name} needs its picture: choose it together with {picture}")
    description.file.write_text(yaml.safe_dump(description.value | {"image": picture}), encoding="utf-8")


def _last_part(path: str) -> str:
    name = PureWindowsPath(unicodedata.normalize("NFC", path)).name  # parts at either kind of slash
    if name in ("", "..") or not name.isprintable():
        raise InputError(f"{path[:80]!r} is not a file's name")
    return name
