"""A generated house's geometry. Metres, with z up and the floor at z = 0."""

import math
from dataclasses import dataclass

from shared.navigation.graph import Graph

CAMERA_HEIGHT = 1.5
CEILING_HEIGHT = 2.6
DOOR_WIDTH = 1.2
LANDMARK_WIDTH = 0.6

Point = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Landmark:
    """A box on the floor in a corner of its room, LANDMARK_WIDTH square."""

    name: str
    colour: str  # a CSS colour name
    centre: Point
    height: float


@dataclass(frozen=True, slots=True)
class Room:
    """A rectangle. Its walls stand on its edges, which it shares with its neighbours."""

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
class Spot:
    """Where a viewpoint is: in a doorway, in the middle of a room, or in front of a landmark."""

    viewpoint: str
    point: Point
    rooms: tuple[int, ...]  # two for a doorway
    landmark: Landmark | None = None


@dataclass(frozen=True, slots=True)
class Plan:
    scan: str
    rooms: tuple[Room, ...]
    doors: tuple[Door, ...]

    def spots(self) -> list[Spot]:
        """In the graph's order. The middle of room n is spot n."""
        middles, by_landmarks = [], []
        for number, room in enumerate(self.rooms):
            repeated = sum(other.kind == room.kind for other in self.rooms) > 1
            name = f"{self.scan}-{room.kind.split()[0]}{number if repeated else ''}"
            middles.append(Spot(name, room.centre, (number,)))
            by_landmarks += [
                Spot(f"{name}-{mark.name}", _halfway(room.centre, mark.centre), (number,), mark)
                for mark in room.landmarks
            ]
        doorways = [
            Spot(f"{self.scan}-door{n}", door.centre, door.rooms) for n, door in enumerate(self.doors)
        ]
        return middles + doorways + by_landmarks

    def graph(self) -> Graph:
        """Each spot is linked to the middle of its rooms, so each link is a straight walk on free floor."""
        spots = self.spots()
        return Graph(
            self.scan,
            [spot.viewpoint for spot in spots],
            [(*spot.point, CAMERA_HEIGHT) for spot in spots],
            [(number, room) for number, spot in enumerate(spots) for room in spot.rooms],
        )


def bearing(start: Point, end: Point) -> float:
    """Radians clockwise from +y."""
    return math.atan2(end[0] - start[0], end[1] - start[1]) % math.tau


def _halfway(a: Point, b: Point) -> Point:
    return round((a[0] + b[0]) / 2, 3), round((a[1] + b[1]) / 2, 3)
