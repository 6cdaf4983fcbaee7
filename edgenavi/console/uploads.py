"""Turns the files and settings that someone chose in the page into the arguments of an import."""

import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import msgspec
import yaml
from werkzeug.datastructures import FileStorage

from edge_client.maps.importing import ImportOptions
from edge_client.maps.map_file import read_map_file
from shared.errors import InputError
from shared.records import Record

_PICTURE = re.compile(r"\.(p[gnpb]m|png|bmp|jpe?g|tiff?|gif)$", re.IGNORECASE)
_MASK = re.compile(r"keep.?out|mask", re.IGNORECASE)


class ImportForm(msgspec.Struct):
    """The import form's settings. One that is left empty stays as it was at the last import."""

    radius: float | None = None
    spacing: float | None = None
    x: float | None = None  # of a point inside the area to cover
    y: float | None = None
    vehicle_type: str | None = None
    reset_settings: bool = False
    keep_edits: bool | None = None
    confirmed: bool = False

    @classmethod
    def of(cls, fields: Mapping[str, str]) -> "ImportForm":
        try:
            return msgspec.convert({key: text for key, text in fields.items() if text}, cls, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"the form is not understood: {error}") from None

    @property
    def inside(self) -> tuple[float, float] | None:
        if (self.x is None) != (self.y is None):
            raise InputError("a point inside the area needs both its x and its y")
        return None if self.x is None or self.y is None else (self.x, self.y)


@contextmanager
def stored(uploads: Iterable[FileStorage]) -> Iterator[list[Path]]:
    """Yields the uploads as files. An error about one names it as the person knows it, without its folder."""
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for upload in uploads:
            files.append(Path(folder, _last_part(upload.filename or "")))
            upload.save(files[-1])
        if not files:
            raise InputError("choose a file first")
        try:
            yield files
        except InputError as error:
            raise InputError(str(error).replace(f"{folder}/", "")) from None


def choose_map(files: list[Path], form: ImportForm) -> tuple[Path, ImportOptions]:
    """Returns the one of these files to import, and how to import it."""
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
    if graphs and masks:
        raise InputError(f"{masks[0].name}: a route graph has its lanes already, and takes no keep-out mask")
    return (graphs or floor_plans)[0], ImportOptions(
        radius=form.radius,
        spacing=form.spacing,
        keepout=next(iter(masks), None),
        inside=form.inside,
        vehicle_type=form.vehicle_type,
        over=floor_plans[0] if graphs and floor_plans else None,
        reset_settings=form.reset_settings,
        keep_edits=form.keep_edits,
    )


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
