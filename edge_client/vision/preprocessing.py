"""Prepares a picture as a model's `preprocessor_config.json` says: resize, crop the centre, normalize.

The processors of transformers do the same, but they need torchvision and do not export.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from typing_extensions import Self

from shared.records import Record
from shared.weights import Floats

MIN_SIZE, MAX_SIZE = 32, 1024
_UNCROPPED_SIZE = 384  # ConvNeXt's processor, which ResNets use, does not crop at this size and above


@dataclass(frozen=True)
class Preprocessing:
    size: int  # the side of the square that the model sees
    resized: int  # the side before cropping: the shorter one where the aspect is kept, else both
    keeps_aspect: bool
    is_bicubic: bool  # else bilinear
    gain: tuple[float, ...]  # a channel's value is byte x gain + offset
    offset: tuple[float, ...]

    def at_size(self, size: int) -> Self:
        """Returns the preprocessing that shows the same part of a picture in `size` pixels a side."""
        return replace(self, size=size, resized=size * self.resized // self.size)

    def apply(self, pictures: Sequence[Image.Image]) -> Floats:
        """Returns the model's input, as [pictures, 3, size, size]."""
        pixels = np.stack([np.asarray(self._resize_and_crop(picture)) for picture in pictures])
        values = pixels * np.array(self.gain, np.float32) + np.array(self.offset, np.float32)
        return np.asarray(values.transpose(0, 3, 1, 2))

    def _resize_and_crop(self, picture: Image.Image) -> Image.Image:
        shorter = min(picture.size)
        width, height = (
            self.resized * (side if self.keeps_aspect else shorter) // shorter for side in picture.size
        )
        left, top = (width - self.size) // 2, (height - self.size) // 2
        resampling = Image.Resampling.BICUBIC if self.is_bicubic else Image.Resampling.BILINEAR
        return picture.resize((width, height), resampling).crop(
            (left, top, left + self.size, top + self.size)
        )


def read_preprocessing(config: Record) -> Preprocessing:
    size, resized, keeps_aspect = _geometry(config)
    if not MIN_SIZE <= size <= resized <= 2 * MAX_SIZE:
        raise config.error(f"cannot resize to {resized} pixels and then crop {size}")
    resample = config.field("resample").as_number() if config.has("resample") else Image.Resampling.BILINEAR
    if resample not in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
        raise config.error("resample must be 2 (bilinear) or 3 (bicubic)")
    scale = config.field("rescale_factor").as_number() if config.has("rescale_factor") else 1 / 255
    mean, deviation = np.zeros(3), np.ones(3)
    if _is_on(config, "do_normalize"):
        mean, deviation = _channels(config.field("image_mean")), _channels(config.field("image_std"))
    if not deviation.all():
        raise config.error("image_std holds a zero")
    gain = (scale if _is_on(config, "do_rescale") else 1.0) / deviation
    is_bicubic = resample == Image.Resampling.BICUBIC
    return Preprocessing(size, resized, keeps_aspect, is_bicubic, tuple(gain), tuple(-mean / deviation))


def _geometry(config: Record) -> tuple[int, int, bool]:
    """Returns the `size`, `resized` and `keeps_aspect` of a `Preprocessing`."""
    size = config.field("size")
    side = _side(size)
    if config.has("crop_pct") and side < _UNCROPPED_SIZE:
        return side, int(side / max(config.field("crop_pct").as_number(), 1e-3)), True
    if config.has("crop_size") and _is_on(config, "do_center_crop"):
        return _side(config.field("crop_size")), side, not size.has("height")
    return side, side, size.has("shortest_edge") and not config.has("crop_pct")


def _side(size: Record) -> int:
    """Returns the side of a square given as 224, {"shortest_edge": 224} or {"height": 224, "width": 224}."""
    if not isinstance(size.value, dict):
        return int(size.as_number())
    keys = ["shortest_edge"] if size.has("shortest_edge") else ["height", "width"]
    sides = {int(size.field(key).as_number()) for key in keys}
    if len(sides) > 1:
        raise size.error("only models that take square pictures are supported")
    return sides.pop()


def _is_on(config: Record, key: str) -> bool:
    return not config.has(key) or config.field(key).as_flag()


def _channels(values: Record) -> NDArray[np.float64]:
    if len(values.as_list()) != 3:
        raise values.error("expected three numbers, for red, green and blue")
    return np.array([value.as_number() for value in values.items()])
