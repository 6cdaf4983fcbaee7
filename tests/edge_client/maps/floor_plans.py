"""Made-up buildings as map files, and a check of clearance that shares no code with ours."""

import json
import math

import numpy as np
import yaml
from PIL import Image

FREE, UNKNOWN, WALL = 254, 205, 0
DOORS = (2.0, 7.0, 9.0, 15.0)  # x of the doors on the corridor's north side


def canvas(width, height, resolution=0.05):
    """Cells with the bottom row first, and what paints a box on them, in metres."""
    cells = np.full((round(height / resolution), round(width / resolution)), WALL, np.uint8)

    def paint(x0, y0, x1, y1, shade=FREE):
        left, bottom, right, top = (round(metres / resolution) for metres in (x0, y0, x1, y1))
        cells[bottom:top, left:right] = shade

    return cells, paint


def office(door=0.9):
    """A corridor along y = 5.5, with four rooms of 4 m to its north and two to its south."""
    cells, paint = canvas(17, 11)
    paint(0.2, 4.5, 16.8, 6.5)
    for number, x in enumerate(DOORS):
        paint(number * 4 + 0.2, 6.7, number * 4 + 4, 10.8)
        paint(x - door / 2, 6.5, x + door / 2, 6.7)
    for left, right, x in ((0.2, 6, 2.0), (6.2, 16.8, 12.0)):
        paint(left, 0.2, right, 4.3)
        paint(x - door / 2, 4.3, x + door / 2, 4.5)
    return cells, paint


def save_map(folder, cells, name="office", suffix="pgm", **fields):
    Image.fromarray(cells[::-1]).save(folder / f"{name}.{suffix}")
    usual = {"image": f"{name}.{suffix}", "resolution": 0.05, "origin": [0, 0, 0], "negate": 0}
    described = usual | {"occupied_thresh": 0.65, "free_thresh": 0.25} | fields
    (folder / f"{name}.yaml").write_text("".join(f"{k}: {v}\n" for k, v in described.items()))
    return folder / f"{name}.yaml"


def records(folder):
    (file,) = (folder / "waypoints").glob("*.jsonl")
    return {record["id"]: record for record in map(json.loads, file.read_text().splitlines())}


def segments(site):
    return [
        (record["position"][:2], site[other]["position"][:2])
        for record in site.values()
        for other in record["links"] + record.get("one_way", [])
    ]


def nearest(site, x, y):
    return min(site, key=lambda name: math.dist(site[name]["position"][:2], (x, y)))


def least_clearance(site, cells, resolution=0.05, origin=(0, 0)):
    """From a point each centimetre along each link, to the squares of the cells that are not free."""
    blocked = (
        np.argwhere(np.pad(cells != FREE, 1, constant_values=True))[:, ::-1] - 0.5
    ) * resolution + origin
    least = math.inf
    for a, b in (segment for segment in segments(site) if segment[0] < segment[1]):
        near = blocked[((blocked > np.minimum(a, b) - 0.6) & (blocked < np.maximum(a, b) + 0.6)).all(axis=1)]
        points = np.linspace(a, b, math.ceil(math.dist(a, b) * 100) + 1)
        gaps = np.maximum(abs(points[:, None] - near) - resolution / 2, 0)
        least = min(least, np.linalg.norm(gaps, axis=2).min(initial=math.inf))
    return least


def route_graph(folder, nodes, edges):
    points = [({"type": "Point", "coordinates": at}, {"id": node}) for node, at in nodes.items()]
    lines = [({"type": "MultiLineString"}, {"startid": a, "endid": b}) for a, b in edges]
    features = [{"geometry": geometry, "properties": properties} for geometry, properties in points + lines]
    (folder / "graph.geojson").write_text(json.dumps({"features": features}))
    return folder / "graph.geojson"


def rmf_graph(folder, levels):
    (folder / "0.yaml").write_text(yaml.safe_dump({"levels": levels}))
    return folder / "0.yaml"
