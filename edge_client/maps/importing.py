"""Makes a site from a map file of any format that we read."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from edge_client.maps.free_space import FreeSpace
from edge_client.maps.lanes import lanes_of
from edge_client.maps.map_file import read_map_file
from edge_client.maps.nav2_graph import read_nav2_graph
from edge_client.maps.occupancy import Occupancy, read_occupancy, read_occupancy_file
from edge_client.maps.places import Place, to_waypoints
from edge_client.maps.rmf_graph import read_rmf_graph
from edge_client.maps.roadmap import lay_roadmap
from edge_client.maps.saving import Saved, save_site
from edge_client.maps.waypoint_file import Waypoint
from shared.errors import InputError
from sim_bridges.data.graphs import MAX_VIEWPOINTS


@dataclass(frozen=True)
class Laying:
    """How waypoints are laid on an occupancy map. Lengths are in metres."""

    radius: float = 0.25
    spacing: float = 3.0
    keepout: Path | None = None
    inside: Place | None = None

    def __post_init__(self) -> None:
        if not 0.01 <= self.radius <= 10:
            raise InputError(f"--radius is in metres, from 0.01 to 10, and cannot be {self.radius:g}")
        if not 0.25 <= self.spacing <= 100:
            raise InputError(f"--spacing is in metres, from 0.25 to 100, and cannot be {self.spacing:g}")
        if self.inside and not all(abs(metres) < 1e9 for metres in self.inside):
            raise InputError("--inside takes an x and a y in metres")


def import_map(
    file: Path,
    folder: Path,
    scan: str | None = None,
    laying: Laying | None = None,
    over: Path | None = None,
    picture: Path | None = None,
) -> Saved:
    """`over` is an occupancy map to show beneath a graph. Nothing is written unless all can be read."""
    kind, content = read_map_file(file)
    laying, space = laying or Laying(), None
    backdrop = read_occupancy_file(over) if over else None
    notes: list[str] = []
    if kind == "occupancy":
        occupancy = read_occupancy(content)
        if laying.keepout:
            occupancy = occupancy.without(read_occupancy_file(laying.keepout))
        waypoints, space = _lay(file, occupancy, laying, notes)
        if len(waypoints) == 1:
            notes.append("one waypoint covers it all; a smaller --spacing lays more")
        numbered, backdrop = {waypoint["id"] for waypoint in waypoints}, backdrop or occupancy
    elif laying != Laying():
        raise InputError(
            f"{file}: is a graph; --radius, --spacing, --keepout and --inside are for occupancy maps"
        )
    elif kind == "rmf-graph":
        waypoints, numbered = read_rmf_graph(content)
    else:
        waypoints, numbered = read_nav2_graph(content), set()
    if not 0 < len(waypoints) <= MAX_VIEWPOINTS:
        raise InputError(f"{file}: has {len(waypoints):,} waypoints, and a site has 1 to {MAX_VIEWPOINTS:,}")
    if not space and not lanes_of(waypoints):
        raise InputError(f"{file}: has no edges or lanes between its waypoints, so there is nowhere to go")
    scan = unicodedata.normalize("NFC", scan or Path(file.name.removesuffix(".gz")).stem.strip())
    return save_site(
        folder, scan, waypoints, numbered, notes, space=space, backdrop=backdrop, picture=picture
    )


def _lay(
    file: Path, occupancy: Occupancy, laying: Laying, notes: list[str]
) -> tuple[list[Waypoint], FreeSpace]:
    try:
        space = FreeSpace(occupancy, laying.radius)
        return to_waypoints(lay_roadmap(space, laying.spacing, laying.inside, notes)), space
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
