"""Cuts the 36 views out of an equirectangular panorama or a skybox, as R2R's camera would see them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from shared.navigation.views import VIEW_ELEVATIONS, VIEW_HEADINGS
from shared.weights import Floats
from sim_bridges.camera import HEIGHT, VERTICAL_FOV, WIDTH

# A source is first shrunk to this many of its pixels for each of a view's, or fine patterns would alias.
_OVERSAMPLING = 1.25

# Each face's outward, right and down axes, in a Matterport pose's frame. Face 0 is the ceiling, 5 the floor.
_FACES = np.array(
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
    axes = (_FACES @ rotation.T).astype(np.float32)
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
