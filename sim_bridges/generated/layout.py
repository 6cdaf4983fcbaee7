"""Draws a house's plan: rooms on an uneven grid, joined by doors and furnished."""

from itertools import accumulate, product
from random import Random

from shared.seeds import stable_hash
from sim_bridges.generated.plan import Door, Landmark, Plan, Point, Room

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
_DOOR_PLAY = 0.4

Cell = tuple[int, int]


def draw_plan(seed: int, number: int) -> Plan:
    """House `number` of this seed. It is the same however many houses there are."""
    random = Random(stable_hash(seed, "plan", number))
    columns, rows = random.choice([(3, 4), (4, 3), (4, 4), (2, 6), (6, 2), (5, 3)])
    corridor = random.choice([None, rows // 2])
    scale = random.uniform(4.0, 5.5)
    xs = _walls([scale + random.uniform(0, 1.5) for _ in range(columns)])
    ys = _walls([3.0 if row == corridor else scale + random.uniform(0, 1.5) for row in range(rows)])
    cells, joined = _grow(random, columns, rows)
    kinds = random.sample([kind for kind in _KINDS if kind != HALLWAY], len(cells))
    rooms = [
        _furnish(random, HALLWAY if y == corridor else kind, (xs[x], ys[y]), (xs[x + 1], ys[y + 1]))
        for (x, y), kind in zip(cells, kinds, strict=True)
    ]
    doors = [Door((a, b), _door_centre(random, rooms[a], rooms[b])) for a, b in joined]
    return Plan(f"house{number + 1:02}", tuple(rooms), tuple(doors))


def _walls(widths: list[float]) -> list[float]:
    return [round(wall, 1) for wall in accumulate(widths, initial=0.0)]


def _grow(random: Random, columns: int, rows: int) -> tuple[list[Cell], list[tuple[int, int]]]:
    """Connected cells, and which pairs get a door: a tree, and a few more that make loops."""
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
    x, y = (round(middle + random.uniform(-_DOOR_PLAY, _DOOR_PLAY), 2) for middle in a.centre)
    side_by_side = a.low[1] == b.low[1]
    return (max(a.low[0], b.low[0]), y) if side_by_side else (x, max(a.low[1], b.low[1]))
