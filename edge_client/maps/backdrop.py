"""The occupancy picture that a site is drawn over: `maps/<scan>.png`, placed by `maps/<scan>.json`."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from edge_client.maps.occupancy import Occupancy
from shared.errors import InputError
from shared.reading import read_text
from shared.storage import write_atomically


def backdrop_files(folder: Path, scan: str) -> tuple[Path, Path]:
    """The picture, top row first, and its `resolution` and `origin` as in Nav2's YAML file."""
    return folder / "maps" / f"{scan}.png", folder / "maps" / f"{scan}.json"


def write_backdrop(folder: Path, scan: str, occupancy: Occupancy) -> None:
    picture, placing = backdrop_files(folder, scan)
    picture.parent.mkdir(parents=True, exist_ok=True)
    content = io.BytesIO()
    Image.fromarray(occupancy.cells[::-1]).save(content, "PNG")
    write_atomically(picture, content.getbuffer())
    fields = {"resolution": occupancy.resolution, "origin": occupancy.origin}
    write_atomically(placing, f"{json.dumps(fields)}\n".encode())


def read_backdrop(folder: Path, scan: str) -> Occupancy | None:
    picture, placing = backdrop_files(folder, scan)
    if not placing.exists():
        return None
    try:
        fields = json.loads(read_text(placing))
        x, y, yaw = map(float, fields["origin"])
        with Image.open(picture) as opened:
            return Occupancy(np.asarray(opened.convert("L"))[::-1], float(fields["resolution"]), (x, y, yaw))
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{placing}: it or its picture is damaged; import the map again") from None
