"""What an agent is told at a viewpoint. It holds neither the goal nor a distance to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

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
        """From its position less the agent's, in metres with z up."""
        heading = math.atan2(dx, dy) % math.tau
        return cls(viewpoint, heading, math.atan2(dz, math.hypot(dx, dy)), math.hypot(dx, dy, dz))


@dataclass(frozen=True, slots=True)
class Observation:
    viewpoint: str
    heading: float
    elevation: float
    candidates: Sequence[Candidate]
    views: Floats  # [36, feature width]
