"""Caption features: for each of the 36 views, which words were said about it."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from shared.navigation.views import COLUMNS, VIEW_HEADINGS, VIEWS
from shared.navigation.words import caption_column, split_words
from shared.weights import Floats

_ROWS = ("down", "middle", "top")
# A view shows part of the rows next to it, and a doorway is often only named in one of them.
_ROW_BLEND = np.array([[1, 0.5, 0], [0.5, 1, 0.5], [0, 0.5, 1]], np.float32)


def caption_views(captions: Sequence[str], width: int) -> Floats:
    """[36, width] from one viewpoint's captions, which are evenly spaced in heading from 0.

    A line that starts with `down:`, `middle:` or `top:` describes that row; any other, the middle one.
    """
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
    """[12, directions]: each column of views interpolates between the two captions around it."""
    place = VIEW_HEADINGS[:COLUMNS] / math.tau
    blend = np.zeros((COLUMNS, directions), np.float32)
    for direction, one_hot in enumerate(np.eye(directions)):
        blend[:, direction] = np.interp(place, np.arange(directions) / directions, one_hot, period=1)
    return blend
