"""Draws the floor plan of a generated house: furnished rooms on an uneven grid, joined by doors.

Lengths are in metres, with z up and the floor at z = 0.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, product
from random import Random

from shared.navigation.graph import Graph
from shared.seeds import stable_hash

CAMERA_HEIGHT = 1.5
DOOR_WIDTH = 1.2
LANDMARK_WIDTH = 0.6

Point = tuple[float, float]

HALLWAY = "hallway"
_KINDS = {  # floor colour, and what may stand there
    HALLWAY: ("gray", ()),
    "kitchen": ("yellow", ("stove", "fridge", "counter", "microwave", "stool")),
    "bedroom": ("pink", ("bed", "dresser", "nightstand", "crib", "lamp")),
    "bathroom": ("blue", ("toilet", "shower", "sink", "tub", "mirror")),
    "living room": ("red", ("couch", "television", "fireplace", "piano", "ottoman")),
    "dining room": ("orange", ("table", "cabinet", "vase", "candle", "clock")),
    "office": ("green", ("desk", "computer", "chair", "map", "fan")),
    "library": ("brown", ("bookcase", "ladder", "statue", "painting", "lamp")),
    "gym": ("purple", ("treadmill", "bench", "rope", "mirror", "fan")),
    "laundry": ("white", ("washer", "basket", "heater", "sink", "shelf")),
    "garage": ("black", ("bicycle", "grill", "box", "extinguisher", "ladder")),
    "lobby": ("gold", ("plant", "fountain", "umbrella", "statue", "clock")),
    "pantry": ("silver", ("shelf", "bottle", "bowl", "box", "basket")),
}
_LANDMARK_COLOURS = ("red", "blue", "green", "yellow", "white", "black")
_ROOM_COUNTS = (7, 12)
_CORNER_INSET = 0.45
# A door stays this near the middle of its wall, so that each turn is plainly left, right or neither.
_MAX_DOOR_OFFSET = 0.4

Cell = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Landmark:
    """A box on the floor in a corner of its room, LANDMARK_WIDTH square."""

    name: str
    colour: str  # a CSS colour name
    centre: Point
    height: float


@dataclass(frozen=True, slots=True)
class Room:
    """A rectangular room. Its walls stand on its edges, which it shares with its neighbours."""

    kind: str
    colour: str  # of the floor: a CSS colour name, the same for a kind in every house
    low: Point
    high: Point
    landmarks: tuple[Landmark, ...]

    @property
    def centre(self) -> Point:
        return (self.low[0] + self.high[0]) / 2, (self.low[1] + self.high[1]) / 2


@dataclass(frozen=True, slots=True)
class Door:
    """A gap of DOOR_WIDTH in the wall between two rooms."""

    rooms: tuple[int, int]
    centre: Point


@dataclass(frozen=True, slots=True)
class Viewpoint:
    """A viewpoint in a doorway, in the middle of a room, or in front of a landmark."""

    id: str
    point: Point
    rooms: tuple[int, ...]  # two for a doorway
    landmark: Landmark | None = None


@dataclass(frozen=True, slots=True)
class FloorPlan:
    scan: str
    rooms: tuple[Room, ...]
    doors: tuple[Door, ...]

    def viewpoints(self) -> list[Viewpoint]:
        """Returns the viewpoints in the graph's order. The middle of room n is viewpoint n."""
        middles, by_landmarks = [], []
        for number, room in enumerate(self.rooms):
            repeated = sum(other.kind == room.kind for other in self.rooms) > 1
            name = f"{self.scan}-{room.kind.split()[0]}{number if repeated else ''}"
            middles.append(Viewpoint(name, room.centre, (number,)))
            by_landmarks += [
                Viewpoint(f"{name}-{mark.name}", _halfway(room.centre, mark.centre), (number,), mark)
                for mark in room.landmarks
            ]
        doorways = [
            Viewpoint(f"{self.scan}-door{n}", door.centre, door.rooms) for n, door in enumerate(self.doors)
        ]
        return middles + doorways + by_landmarks

    def graph(self) -> Graph:
        """Returns the graph that links each viewpoint to the middle of its rooms, over free floor."""
        viewpoints = self.viewpoints()
        return Graph(
            self.scan,
            [viewpoint.id for viewpoint in viewpoints],
            [(*viewpoint.point, CAMERA_HEIGHT) for viewpoint in viewpoints],
            [(number, room) for number, viewpoint in enumerate(viewpoints) for room in viewpoint.rooms],
        )


def bearing(start: Point, end: Point) -> float:
    """Returns the direction from start to end, in radians clockwise from +y."""
    return math.atan2(end[0] - start[0], end[1] - start[1]) % math.tau


def _halfway(a: Point, b: Point) -> Point:
    return round((a[0] + b[0]) / 2, 3), round((a[1] + b[1]) / 2, 3)


def draw_plan(seed: int, number: int) -> FloorPlan:
    """Returns the floor plan of house `number` for this seed, however many houses there are."""
    random = Random(stable_hash(seed, "plan", number))
    columns, rows = random.choice([(3, 4), (4, 3), (4, 4), (2, 6), (6, 2), (5, 3)])
    corridor = random.choice([None, rows // 2])
    scale = random.uniform(4.0, 5.5)
    xs = _wall_positions([scale + random.uniform(0, 1.5) for _ in range(columns)])
    ys = _wall_positions([3.0 if row == corridor else scale + random.uniform(0, 1.5) for row in range(rows)])
    cells, joined = _grow_rooms(random, columns, rows)
    kinds = random.sample([kind for kind in _KINDS if kind != HALLWAY], len(cells))
    rooms = [
        _furnish(random, HALLWAY if y == corridor else kind, (xs[x], ys[y]), (xs[x + 1], ys[y + 1]))
        for (x, y), kind in zip(cells, kinds, strict=True)
    ]
    doors = [Door((a, b), _door_centre(random, rooms[a], rooms[b])) for a, b in joined]
    return FloorPlan(f"house{number + 1:02}", tuple(rooms), tuple(doors))


def _wall_positions(widths: list[float]) -> list[float]:
    return [round(wall, 1) for wall in accumulate(widths, initial=0.0)]


def _grow_rooms(random: Random, columns: int, rows: int) -> tuple[list[Cell], list[tuple[int, int]]]:
    """Returns connected cells of the grid, and the pairs that get a door: a tree, and a few loops."""
    cells, joined = [(columns // 2, rows // 2)], []
    count = random.randint(*_ROOM_COUNTS)
    while len(cells) < count:
        free = [cell for cell in product(range(columns), range(rows)) if cell not in cells]
        old, new = random.choice([(n, b) for n, a in enumerate(cells) for b in free if _adjoin(a, b)])
        joined.append((old, len(cells)))
        cells.append(new)
    loops = random.uniform(0.1, 0.6)
    for b, cell in enumerate(cells):
        walled = [a for a in range(b) if _adjoin(cells[a], cell) and (a, b) not in joined]
        joined += [(a, b) for a in walled if random.random() < loops]
    return cells, joined


def _adjoin(a: Cell, b: Cell) -> bool:
    return abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1


def _furnish(random: Random, kind: str, low: Point, high: Point) -> Room:
    colour, names = _KINDS[kind]
    xs, ys = ((round(low[n] + _CORNER_INSET, 2), round(high[n] - _CORNER_INSET, 2)) for n in (0, 1))
    count = random.randint(1, 3) if names else 0
    landmarks = [
        Landmark(name, random.choice(_LANDMARK_COLOURS), corner, round(random.uniform(0.8, 1.8), 1))
        for name, corner in zip(
            random.sample(names, count), random.sample(list(product(xs, ys)), count), strict=True
        )
    ]
    return Room(kind, colour, low, high, tuple(landmarks))


def _door_centre(random: Random, a: Room, b: Room) -> Point:
    x, y = (round(middle + random.uniform(-_MAX_DOOR_OFFSET, _MAX_DOOR_OFFSET), 2) for middle in a.centre)
    side_by_side = a.low[1] == b.low[1]
    return (max(a.low[0], b.low[0]), y) if side_by_side else (x, max(a.low[1], b.low[1]))
