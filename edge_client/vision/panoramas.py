"""Finds the panoramas in a folder of pictures, and reads each one's 36 views as R2R's camera would see them.

A panorama is stored in one of three forms: an equirectangular picture, a skybox, or separate views.
"""

import logging
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from shared.errors import InputError, did_you_mean
from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS, VIEWS
from shared.records import Problems, read_records
from shared.weights import Floats
from sim_bridges.camera import HEIGHT, VERTICAL_FOV, WIDTH
from sim_bridges.data.folder import DataFolder

_FACES = 6
_SHAPE_TOLERANCE = 0.02

# A source is first shrunk to this many of its pixels for each of a view's, or fine patterns would alias.
_OVERSAMPLING = 1.25

# Each face's outward, right and down axes, in a Matterport pose's frame. Face 0 is the ceiling, 5 the floor.
_FACE_AXES = np.array(
    [
        [(0, -1, 0), (-1, 0, 0), (0, 0, -1)],
        [(0, 0, -1), (-1, 0, 0), (0, 1, 0)],
        [(-1, 0, 0), (0, 0, 1), (0, 1, 0)],
        [(0, 0, 1), (1, 0, 0), (0, 1, 0)],
        [(1, 0, 0), (0, 0, -1), (0, 1, 0)],
        [(0, 1, 0), (-1, 0, 0), (0, 0, 1)],
    ],
    np.float32,
)

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_SKYBOX_FOLDER = "matterport_skybox_images"
_SKYBOX_FILE = re.compile(r"(?P<viewpoint>.+)_skybox(?P<face>[0-5]?)_(?P<copy>sami|small)")
_VIEW_FILE = re.compile(r"(?:.*[^0-9])?(?P<view>[0-9]+)")
_HEADINGS_FILE = "headings.json"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Equirectangular:
    file: Path
    centre_heading: float

    def check(self) -> None:
        _check_shape(self.file, 2, "an equirectangular panorama is twice as wide as it is high")

    def views(self, height: int) -> list[Image.Image]:
        return equirectangular_views(_read_picture(self.file), self.centre_heading, height)


@dataclass(frozen=True)
class Skybox:
    files: tuple[Path, ...]  # six faces, or one file with them side by side
    rotation: NDArray[np.float64]

    def check(self) -> None:
        for file in self.files:
            _check_shape(file, _FACES // len(self.files), "a skybox has six square faces")

    def views(self, height: int) -> list[Image.Image]:
        faces = [_read_picture(file) for file in self.files]
        if len(faces) == 1:
            strip, side = faces[0], faces[0].width // _FACES
            faces = [strip.crop((n * side, 0, (n + 1) * side, strip.height)) for n in range(_FACES)]
        return skybox_views(faces, self.rotation, height)


@dataclass(frozen=True)
class SeparateViews:
    files: tuple[Path, ...]  # in the order of the views

    def check(self) -> None:
        for file in self.files:
            with _open_picture(file):
                pass

    def views(self, height: int) -> list[Image.Image]:
        """Returns the pictures at their own size, whatever the height asked for."""
        return [_read_picture(file) for file in self.files]


Panorama = Equirectangular | Skybox | SeparateViews
PanoramaIndex = dict[tuple[str, str], Panorama]  # by scan and viewpoint


def _check_shape(file: Path, aspect: int, rule: str) -> None:
    with _open_picture(file) as image:
        if abs(image.width / image.height / aspect - 1) > _SHAPE_TOLERANCE:
            raise InputError(f"{file}: is {image.width} x {image.height} pixels, and {rule}")


def _read_picture(file: Path) -> Image.Image:
    with _open_picture(file) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


@contextmanager
def _open_picture(file: Path) -> Iterator[Image.Image]:
    """Opens a picture, which reads only its header, and turns any fault into an error naming the file."""
    try:
        with Image.open(file, formats=("JPEG", "PNG", "WEBP")) as image:
            if image.mode.startswith("I"):
                raise InputError(
                    f"{file}: holds 16-bit grey values, as a depth map does; give a colour picture"
                )
            yield image
    except UnidentifiedImageError:
        raise InputError(f"{file}: is not a JPEG, PNG or WebP picture") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{file}: cannot be read: {error}") from None


def find_panoramas(images: Path, data: DataFolder | None = None) -> PanoramaIndex:
    """Returns the panoramas in a folder of pictures, which has a folder for each house.

    Every fault that shows without decoding is raised here, since encoding may take hours.
    """
    if not images.is_dir():
        raise InputError(f"{images}: not a folder")
    if loose := _pictures(images):
        raise InputError(f"{loose[0]}: belongs to no house; keep each house's pictures in {images}/<scan>/")
    index: PanoramaIndex = {}
    problems = Problems()
    for folder in _folders(images):
        with problems:
            found = _house_panoramas(folder, data, problems)
            index |= {
                (_normalized(folder.name), viewpoint): panorama for viewpoint, panorama in found.items()
            }
    for panorama in index.values():
        with problems:
            panorama.check()
    problems.raise_any()
    if not index:
        raise InputError(
            f"{images}: holds no panoramas; expected <scan>/<viewpoint>.jpg, "
            f"<scan>/<viewpoint>/0.jpg to 35.jpg, or <scan>/{_SKYBOX_FOLDER}/"
        )
    if data:
        _warn_of_gaps(index, data)
    return index


def _house_panoramas(folder: Path, data: DataFolder | None, problems: Problems) -> dict[str, Panorama]:
    # Matterport's archives unpack into a second folder that is named after the scan.
    for place in (folder / _SKYBOX_FOLDER, folder / folder.name / _SKYBOX_FOLDER, folder):
        if place.is_dir() and any(_SKYBOX_FILE.fullmatch(file.stem) for file in _pictures(place)):
            return _skyboxes(place, _normalized(folder.name), data, problems)
    found: dict[str, Panorama] = {}
    headings = _centre_headings(folder)
    for path in _pictures(folder) + _folders(folder):
        with problems:
            viewpoint = _normalized(path.name if path.is_dir() else path.stem)
            if viewpoint in found:
                raise InputError(f"{path}: is a second panorama of viewpoint {viewpoint}; keep only one")
            heading = headings.get(viewpoint, 0.0)
            found[viewpoint] = _separate_views(path) if path.is_dir() else Equirectangular(path, heading)
    if not found:
        _log.warning("%s holds no panoramas", folder)
    return found


def _separate_views(folder: Path) -> SeparateViews:
    files = _pictures(folder)
    numbered = {int(name["view"]): file for file in files if (name := _VIEW_FILE.fullmatch(file.stem))}
    missing = [view for view in range(VIEWS) if view not in numbered]
    if missing or len(files) != VIEWS:
        fault = f"view {missing[0]} is missing" if missing else f"holds {len(files)} pictures"
        raise InputError(f"{folder}: {fault}; a viewpoint's folder has {VIEWS}, numbered 0 to {VIEWS - 1}")
    return SeparateViews(tuple(numbered[view] for view in range(VIEWS)))


def _centre_headings(folder: Path) -> dict[str, float]:
    file = folder / _HEADINGS_FILE
    if not file.exists():
        return {}
    viewpoints = {_normalized(picture.stem) for picture in _pictures(folder)}
    headings, problems = {}, Problems()
    for record in read_records(file, problems):
        if not isinstance(record.value, dict):
            raise record.error('expected one object such as {"hall": 1.57}')
        for key in record.value:
            with problems:
                if _normalized(key) not in viewpoints:
                    raise record.error(
                        f"{key!r} has no equirectangular panorama; {did_you_mean(key, viewpoints)}"
                    )
                headings[_normalized(key)] = record.field(key).as_number()
    problems.raise_any()
    return headings


def _skyboxes(folder: Path, scan: str, data: DataFolder | None, problems: Problems) -> dict[str, Panorama]:
    if data is None:
        raise InputError(
            f"{folder}: only a house's connectivity file says which way skyboxes face; give --data DIR"
        )
    rotations = _rotations(data.map_file(scan))
    copies: dict[str, dict[tuple[str, str], Path]] = defaultdict(dict)
    for file in _pictures(folder):
        if name := _SKYBOX_FILE.fullmatch(file.stem):
            copies[_normalized(name["viewpoint"])][name["copy"], name["face"]] = file
    # The strip that MatterSim reads is preferred, then the faces as released, then their small copies.
    choices = [
        [("small", "")],
        *([(copy, str(face)) for face in range(_FACES)] for copy in ("sami", "small")),
    ]
    found: dict[str, Panorama] = {}
    for viewpoint, files in copies.items():
        complete = [keys for keys in choices if files.keys() >= set(keys)]
        if viewpoint not in rotations:
            _log.warning(
                "%s: left out viewpoint %s, which the connectivity file does not list", folder, viewpoint
            )
        elif complete:
            found[viewpoint] = Skybox(tuple(files[key] for key in complete[0]), rotations[viewpoint])
        else:
            problems.append(f"{folder}: viewpoint {viewpoint}: lacks some of its skybox's faces 0 to 5")
    return found


def _rotations(connectivity: Path) -> dict[str, NDArray[np.float64]]:
    rotations, problems = {}, Problems()
    for record in read_records(connectivity, problems):
        pose = [cell.as_number() for cell in record.field("pose").items()]
        rotation = np.reshape(pose, (4, 4))[:3, :3] if len(pose) == 16 else np.zeros((3, 3))
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.01):
            raise record.error("the pose is not a 4 x 4 matrix with a rotation, which a skybox needs")
        rotations[record.field("image_id").as_name()] = rotation
    problems.raise_any()
    return rotations


def _warn_of_gaps(index: PanoramaIndex, data: DataFolder) -> None:
    for scan in sorted({scan for scan, _ in index}):
        if missing := [each for each in data.graph(scan).viewpoints if (scan, each) not in index]:
            _log.warning("%s: %d viewpoints have no panorama (first: %s)", scan, len(missing), missing[0])


def _pictures(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in _SUFFIXES and not path.is_dir()]


def _folders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir()]


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def equirectangular_views(panorama: Image.Image, centre_heading: float, height: int) -> list[Image.Image]:
    """Returns the 36 views of a panorama whose middle column looks along `centre_heading`.

    Headings grow to the right.
    """
    rows = min(panorama.height, round(math.pi * _focal_length(height) * _OVERSAMPLING))
    pixels = np.asarray(panorama.resize((2 * rows, rows), Image.Resampling.BICUBIC))
    pixels = np.pad(pixels, ((0, 0), (1, 1), (0, 0)), "wrap")
    views = []
    for rays in _view_rays(height):
        x, y, z = rays.transpose(2, 0, 1)
        across = ((np.arctan2(x, y) - centre_heading % math.tau) / math.tau + 0.5) % 1
        down = 0.5 - np.arctan2(z, np.hypot(x, y)) / math.pi
        views.append(_sample(pixels, across * 2 * rows + 0.5, (down * rows - 0.5).clip(0, rows - 1)))
    return views


def skybox_views(
    faces: Sequence[Image.Image], rotation: NDArray[np.float64], height: int
) -> list[Image.Image]:
    """Returns the 36 views of a skybox.

    `faces` are in Matterport's order, and `rotation` is the [3, 3] corner of the viewpoint's pose.
    """
    side = min(faces[0].height, round(2 * _focal_length(height) * _OVERSAMPLING))
    pixels = np.concatenate(
        [np.asarray(face.resize((side, side), Image.Resampling.BICUBIC)) for face in faces]
    )
    axes = (_FACE_AXES @ rotation.T).astype(np.float32)
    views = []
    for rays in _view_rays(height):
        face = (rays @ axes[:, 0].T).argmax(2)
        out, right, down = np.einsum("hwab,hwb->ahw", axes[face], rays)
        column, row = (((along / out + 1) * side / 2 - 0.5).clip(0, side - 1) for along in (right, down))
        views.append(_sample(pixels, column, row + (face * side).astype(np.float32)))
    return views


def _focal_length(height: int) -> float:
    return height / 2 / math.tan(VERTICAL_FOV / 2)


def _view_rays(height: int) -> Iterator[Floats]:
    """Yields for each view the direction in which each pixel looks, as [height, width, 3]."""
    width = height * WIDTH // HEIGHT
    rightward, downward = np.meshgrid(*(np.arange(size) + 0.5 - size / 2 for size in (width, height)))
    rays = np.stack(
        [rightward, downward, np.full_like(rightward, _focal_length(height))], 2, dtype=np.float32
    )
    for heading, elevation in zip(VIEW_HEADINGS, VIEW_ELEVATIONS, strict=True):
        level = math.cos(elevation)
        ahead = math.sin(heading) * level, math.cos(heading) * level, math.sin(elevation)
        right = math.cos(heading), -math.sin(heading), 0.0
        yield rays @ np.array([right, np.cross(ahead, right), ahead], np.float32)


def _sample(pixels: NDArray[np.uint8], column: Floats, row: Floats) -> Image.Image:
    """Returns the picture sampled bilinearly at these positions. Pixels' centres are at whole numbers."""
    left, top = np.floor(column), np.floor(row)
    rightward, downward = (column - left)[..., None], (row - top)[..., None]
    stride, flat = pixels.shape[1], pixels.reshape(-1, 3)
    first = top.astype(np.intp) * stride + left.astype(np.intp)
    upper, lower = (
        flat.take(at, 0, mode="clip") * (1 - rightward) + flat.take(at + 1, 0, mode="clip") * rightward
        for at in (first, first + stride)
    )
    return Image.fromarray((upper + (lower - upper) * downward + 0.5).astype(np.uint8))
