"""The 36 views of a panorama, in MatterSim's convention.

Headings turn clockwise from +y and elevations rise from the horizon, both in radians. A view's index is
12 x row + column: twelve columns 30 degrees apart, and three rows that look down, level and up.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

COLUMNS = 12
VIEWS = 3 * COLUMNS
VIEW_SPACING = math.tau / COLUMNS
VIEW_HEADINGS = np.arange(VIEWS) % COLUMNS * VIEW_SPACING
VIEW_ELEVATIONS = (np.arange(VIEWS) // COLUMNS - 1) * VIEW_SPACING


def view_index(heading: ArrayLike, elevation: ArrayLike) -> NDArray[np.int64]:
    """Returns the view whose centre is nearest. Halfway headings go up, which `round` would not do."""
    column = np.floor(np.mod(heading, math.tau) / VIEW_SPACING + 0.5).astype(np.int64) % COLUMNS
    row = 1 + np.greater(elevation, VIEW_SPACING / 2) - np.less(elevation, -VIEW_SPACING / 2)
    return np.asarray(row * COLUMNS + column)
