"""Draws a site's waypoints with their ids, a panel for each floor, so that a person can name them."""

import io
import math
from itertools import product

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from edge_client.maps.occupancy import UNKNOWN, Occupancy, Points
from shared.site.model import Lane, Site, Waypoint

_LINK, _ONE_WAY, _PLAIN, _NAMED = "#8fb4d9", "#d9822b", "#1f5c99", "#1b7f3b"
_BORDER = 120  # pixels, for the labels at the edge
_LINK_PIXELS, _MIN_SIDE, _MAX_SIDE = 70, 900, 6000


def draw_site(site: Site, backdrop: Occupancy | None) -> bytes:
    """Returns a PNG file. One-way lanes have arrows, and named waypoints are green."""
    waypoints, lanes = site.waypoints.values(), site.lanes
    at = {waypoint.id: np.array(waypoint.xy) for waypoint in waypoints}
    floors = list(dict.fromkeys(waypoint.floor for waypoint in waypoints))
    columns = math.ceil(math.sqrt(len(floors)))
    points = np.array(list(at.values()))
    points = np.concatenate([points, _known_corners(backdrop)]) if backdrop else points
    low, high = points.min(axis=0), points.max(axis=0)
    span = max((high - low).max(), 1.0)
    usual = max(float(np.median([math.dist(at[a], at[b]) for a, b in lanes] or [1.0])), 0.01)
    cell_scale = 1 / backdrop.resolution if backdrop else 0  # A pixel for each cell keeps thin walls.
    scale = min(max(_LINK_PIXELS / usual, _MIN_SIDE / columns / span, cell_scale), _MAX_SIDE / columns / span)
    width, height = (int(side) + 2 * _BORDER for side in (high - low) * scale)
    pixels = {name: (point - (low[0], high[1])) * (scale, -scale) + _BORDER for name, point in at.items()}
    sheet = Image.new("RGB", (width * columns, height * -(-len(floors) // columns)), "white")
    for number, floor in enumerate(floors):
        panel = Image.new("RGB", (width, height), "white")
        if backdrop:
            corner = np.array([low[0] - _BORDER / scale, high[1] + _BORDER / scale])
            panel.paste(_resampled(backdrop, corner, scale, panel.size))
        here = [waypoint for waypoint in waypoints if waypoint.floor == floor]
        _draw_floor(ImageDraw.Draw(panel), floor, here, pixels, lanes)
        sheet.paste(panel, (number % columns * width, number // columns * height))
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()


def _known_corners(backdrop: Occupancy) -> Points:
    """Returns the corners of the part of the map that shows anything, with or without waypoints."""
    rows, columns = backdrop.known_window()
    return backdrop.to_world(list(product((columns.start, columns.stop), (rows.start, rows.stop))))


def _resampled(backdrop: Occupancy, corner: Points, scale: float, size: tuple[int, int]) -> Image.Image:
    start, right, down = backdrop.to_cells(corner + np.array([[0, 0], [1, 0], [0, -1]]) / scale)
    affine = np.column_stack([right - start, down - start, start]).ravel().tolist()
    return Image.fromarray(backdrop.cells).transform(size, Image.Transform.AFFINE, affine, fillcolor=UNKNOWN)


def _draw_floor(
    pen: ImageDraw.ImageDraw,
    title: str,
    waypoints: list[Waypoint],
    pixels: dict[str, Points],
    lanes: frozenset[Lane],
) -> None:
    here, font = {waypoint.id for waypoint in waypoints}, ImageFont.load_default(14)
    pen.text((10, 10), title, "black", ImageFont.load_default(24))
    for a, b in sorted(lane for lane in lanes if here.issuperset(lane)):
        start, end = pixels[a], pixels[b]
        pen.line([*start, *end], _LINK if (b, a) in lanes else _ONE_WAY, 2)
        if (b, a) not in lanes and (length := np.linalg.norm(end - start)):
            ahead, middle = (end - start) / length * 6, (start + end) / 2
            aside = ahead[::-1] * (0.8, -0.8)
            pen.polygon([*(middle + ahead), *(middle - ahead + aside), *(middle - ahead - aside)], _ONE_WAY)
    for waypoint in waypoints:
        (x, y), colour = pixels[waypoint.id], _NAMED if waypoint.names else _PLAIN
        pen.ellipse([x - 4, y - 4, x + 4, y + 4], colour)
        pen.text((x + 5, y - 19), waypoint.id, colour, font, stroke_width=2, stroke_fill="white")
