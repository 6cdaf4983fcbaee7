"""What an agent is told at a viewpoint. It holds neither the goal nor a distance to it."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Self

from shared.weights import Floats


@dataclass(frozen=True, slots=True)
class Candidate:
    """A viewpoint that can be walked to directly, as seen from where the agent stands."""

    viewpoint: str
    heading: float  # radians clockwise from +y, in the map's frame and not the agent's
    elevation: float  # radians above the horizon
    distance: float  # metres in a straight line

    @classmethod
    def at_offset(cls, viewpoint: str, dx: float, dy: float, dz: float) -> Self:
        """Returns the candidate at this offset from the agent, in metres with z up."""
        heading = math.atan2(dx, dy) % math.tau
        return cls(viewpoint, heading, math.atan2(dz, math.hypot(dx, dy)), math.hypot(dx, dy, dz))


@dataclass(frozen=True, slots=True)
class Observation:
    viewpoint: str
    heading: float
    elevation: float
    candidates: Sequence[Candidate]
    views: Floats  # [36, feature width]


class ObservationBatch(NamedTuple):
    """The observations of B agents as arrays, with viewpoints as numbers and candidates padded to K >= 1."""

    viewpoint: NDArray[np.int64]  # [B]
    heading: Floats  # [B]
    elevation: Floats  # [B]
    candidates: NDArray[np.int64]  # [B, K], -1 for padding
    candidate_views: NDArray[np.int64]  # [B, K], the view that each candidate lies in
    bearings: Floats  # [B, K, 3]: each candidate's heading, elevation and distance
    views: Floats  # [B, 36, feature width]
    places: NDArray[np.int64]  # [B, 1 + K]: the `place_code` of the viewpoint, then of each candidate


def place_code(viewpoint: str) -> int:
    """Returns the number that stands for a viewpoint in stored models, however the house's map grows."""
    return zlib.crc32(str(viewpoint).encode(errors="surrogatepass"))
