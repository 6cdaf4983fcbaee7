"""Caption features: for each of the 36 views, which words were said about it."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from shared.navigation.views import COLUMNS, VIEW_HEADINGS, VIEWS
from shared.navigation.words import caption_column, split_words
from shared.weights import Floats

_ROWS = ("down", "middle", "top")
# A view shows part of the rows next to it, and a doorway is often only named in one of them.
_ROW_BLEND = np.array([[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]], np.float32)
_PANORAMAS_KEPT = 512


class CaptionViews(Sequence[Floats]):
    """A house's views, each made from its captions when it is asked for. Those used last are kept."""

    def __init__(self, captions: Sequence[tuple[str, ...]], width: int) -> None:
        self._captions, self.width = captions, width
        self._views = lru_cache(_PANORAMAS_KEPT)(partial(caption_views, width=width))

    def __len__(self) -> int:
        return len(self._captions)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return list(map(self._views, self._captions[index]))
        return self._views(self._captions[index])


def caption_views(captions: Sequence[str], width: int) -> Floats:
    """Returns [36, width] features of one viewpoint's captions, which are evenly spaced in heading from 0.

    A line that starts with `down:`, `middle:` or `top:` describes that row; any other, the middle one.
    """
    captions = captions or [""]
    said = np.zeros((len(captions), len(_ROWS), width), np.float32)
    for direction, caption in enumerate(captions):
        for line in caption.splitlines():
            row, columns = _read_line(line, width)
            said[direction, row, columns] = 1
    said[:, :, 0] = 0
    by_column = np.tensordot(_heading_blend(len(captions)), _ROW_BLEND @ said, 1)  # [12, 3, width]
    return np.ascontiguousarray(by_column.transpose(1, 0, 2), np.float32).reshape(VIEWS, width)


@lru_cache(maxsize=8192)
def _read_line(line: str, width: int) -> tuple[int, list[int]]:
    label, colon, text = line.partition(":")
    label = label.strip().lower()
    if not colon or label not in _ROWS:
        label, text = "middle", line
    return _ROWS.index(label), [caption_column(word, width) for word in split_words(text)]


@cache
def _heading_blend(directions: int) -> Floats:
    """Returns [12, directions] weights, by which a column of views blends the two captions around it."""
    place = VIEW_HEADINGS[:COLUMNS] / math.tau
    blend = np.zeros((COLUMNS, directions), np.float32)
    for direction, one_hot in enumerate(np.eye(directions)):
        blend[:, direction] = np.interp(place, np.arange(directions) / directions, one_hot, period=1)
    return blend
