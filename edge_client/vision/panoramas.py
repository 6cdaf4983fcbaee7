"""The three forms in which a viewpoint's pictures are stored. Each gives its 36 views."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from edge_client.vision.projection import equirectangular_views, skybox_views
from shared.errors import InputError

FACES = 6
_SHAPE_TOLERANCE = 0.02


@dataclass(frozen=True)
class Equirectangular:
    file: Path
    centre_heading: float

    def check(self) -> None:
        _check_shape(self.file, 2, "an equirectangular panorama is twice as wide as it is high")

    def views(self, height: int) -> list[Image.Image]:
        return equirectangular_views(_read(self.file), self.centre_heading, height)


@dataclass(frozen=True)
class Skybox:
    files: tuple[Path, ...]  # six faces, or one file with them side by side
    rotation: NDArray[np.float64]

    def check(self) -> None:
        for file in self.files:
            _check_shape(file, FACES // len(self.files), "a skybox has six square faces")

    def views(self, height: int) -> list[Image.Image]:
        faces = [_read(file) for file in self.files]
        if len(faces) == 1:
            strip, side = faces[0], faces[0].width // FACES
            faces = [strip.crop((n * side, 0, (n + 1) * side, strip.height)) for n in range(FACES)]
        return skybox_views(faces, self.rotation, height)


@dataclass(frozen=True)
class SeparateViews:
    files: tuple[Path, ...]  # in the order of the views

    def check(self) -> None:
        for file in self.files:
            with _open(file):
                pass

    def views(self, height: int) -> list[Image.Image]:
        """Returns the pictures at their own size, whatever the height asked for."""
        return [_read(file) for file in self.files]


Panorama = Equirectangular | Skybox | SeparateViews


def _check_shape(file: Path, aspect: int, rule: str) -> None:
    with _open(file) as image:
        if abs(image.width / image.height / aspect - 1) > _SHAPE_TOLERANCE:
            raise InputError(f"{file}: is {image.width} x {image.height} pixels, and {rule}")


def _read(file: Path) -> Image.Image:
    with _open(file) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


@contextmanager
def _open(file: Path) -> Iterator[Image.Image]:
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
