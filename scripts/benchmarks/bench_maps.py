"""Imports occupancy maps on default settings, and scores each site against the map's own cells.

The floor is every cell that the file shows as free, including the rays that a laser sent through windows.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from edge_client.maps.importing import import_map, read_map
from edge_client.maps.occupancy import FREE, OCCUPIED, Occupancy, read_occupancy_file
from shared.site.model import Site
from shared.site.store import SiteStore

NEAR = 3.0  # metres


def score(site: Site, occupancy: Occupancy) -> tuple[float, int]:
    """Returns the share of the floor that is far from every waypoint, and the lanes that meet a wall."""
    at = {name: waypoint.xy for name, waypoint in site.waypoints.items()}
    floor = occupancy.to_world(np.argwhere(occupancy.cells == FREE)[:, ::-1] + 0.5)
    far = KDTree(list(at.values())).query(floor)[0] > NEAR
    return float(far.mean()), sum(OCCUPIED in occupancy.along(at[a], at[b]) for a, b in site.lanes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", nargs="+", type=Path, metavar="MAP.yaml")
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="Draw each site there, as 1.png and on.")
    asked = parser.parse_args()
    if asked.pictures:
        asked.pictures.mkdir(parents=True, exist_ok=True)
    for number, file in enumerate(asked.maps, 1):
        with tempfile.TemporaryDirectory() as folder:
            store, started = SiteStore(folder), time.process_time()
            imported = read_map(store, file)
            seconds = time.process_time() - started
            _, done = import_map(store, imported, asked.pictures and asked.pictures / f"{number}.png")
        far, crossing = score(done.site, read_occupancy_file(file, []))
        print(
            f"{file}: {len(done.site.waypoints)} waypoints, {far:.1%} of the floor over {NEAR:g} m from one, "
            f"{crossing} lanes through occupied cells, {seconds:.1f} CPU s",
            *done.notes,
            sep="\n    ",
            flush=True,
        )


if __name__ == "__main__":
    main()
