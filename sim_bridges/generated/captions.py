"""Says what is seen from each viewpoint of a plan, in the form of R2R's captions."""

import math

from sim_bridges.generated.plan import Plan, Point, Room, Spot, bearing

DIRECTIONS = 8


def describe_views(plan: Plan) -> dict[str, list[str]]:
    return {
        spot.viewpoint: [_caption(plan, spot, direction) for direction in range(DIRECTIONS)]
        for spot in plan.spots()
    }


def _caption(plan: Plan, spot: Spot, direction: int) -> str:
    def ahead(point: Point) -> bool:
        sector = round(bearing(spot.point, point) / math.tau * DIRECTIONS) % DIRECTIONS
        return point != spot.point and sector == direction

    seen, floor = [], "a floor"
    for number in spot.rooms:
        room = plan.rooms[number]
        seen += [f"a {mark.colour} {mark.name}" for mark in room.landmarks if ahead(mark.centre)]
        if ahead(room.centre):
            seen.insert(0, _contents(room))
            floor = f"a {room.colour} floor"
        for door in plan.doors:
            if number in door.rooms and ahead(door.centre):
                beyond = plan.rooms[sum(door.rooms) - number]
                # From a room's middle one looks through its doors; from elsewhere they are too far or aslant.
                seen.append(f"a doorway to {_contents(beyond)}" if spot.point == room.centre else "a doorway")
    return f"down: {floor}\nmiddle: {' and '.join(seen) or 'a wall'}\ntop: a ceiling"


def _contents(room: Room) -> str:
    marks = " and ".join(f"a {mark.name}" for mark in room.landmarks)
    return f"the {room.kind} with {marks}" if marks else f"the {room.kind}"
