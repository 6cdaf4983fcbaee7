"""What a site remembers of its last import, from which the next one tells people's edits from the map."""

from typing import NamedTuple

from msgspec import Struct

from shared.site.model import Site


class Backdrop(NamedTuple):
    """An occupancy picture, placed as in Nav2's YAML file."""

    png: bytes
    resolution: float  # metres a pixel
    origin: tuple[float, float, float]  # x, y and yaw of the bottom left corner


class ImportSettings(Struct, frozen=True):
    """How a map is imported. Lengths are in metres."""

    radius: float = 0.25  # the robot's, which lanes keep from walls
    spacing: float = 3.0
    inside: tuple[float, float] | None = None  # a point in the area to cover
    keepout: str | None = None  # the name of the mask's file; the site has a copy of the mask
    vehicle_type: str | None = None  # whose lanes to take from a LIF file


class ImportRecord(NamedTuple):
    """What an import stores beside the site's waypoints."""

    original: Site  # the map before anyone's edits, with the site's ids
    settings: ImportSettings
    keepout: Backdrop | None
    backdrop: Backdrop | None
    is_lossy: bool = False  # Then the store keeps a copy of the site as it was.
