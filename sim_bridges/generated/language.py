"""Writes the text of a generated house: captions of its views, and instructions in its own style."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from sim_bridges.generated.layout import HALLWAY, FloorPlan, Point, Room, Viewpoint, bearing

DIRECTIONS = 8

_TURNS = (  # straight on, right, around, left
    ("go straight", "turn right", "turn around", "turn left"),
    ("keep going forward", "take a right", "go back", "take a left"),
    ("head straight ahead", "veer right", "face behind you", "veer left"),
)
_ENTER = ("enter", "walk into", "go into", "step inside", "make for")
_STOP = ("stop", "wait", "stand", "stay")
_NEAR = ("by", "next to", "near", "in front of")
# Every house gives these few words meanings of its own: four ways to turn, and names for rooms. So the same
# word means something else next door, which is what personal layers are for.
_CODE_WORDS = ("go sunwise", "go moonwise", "go starwise", "go windwise")
_NICKNAMES = ("den", "snug", "nook", "annex", "burrow")
_CODE_SHARE = 0.35  # of the sentences that lead through a door
TERSE, PLAIN, DETAILED = range(3)


def describe_views(plan: FloorPlan) -> dict[str, list[str]]:
    """Returns each viewpoint's caption in each direction, in the form of R2R's captions."""
    return {
        viewpoint.id: [_caption(plan, viewpoint, direction) for direction in range(DIRECTIONS)]
        for viewpoint in plan.viewpoints()
    }


def _caption(plan: FloorPlan, viewpoint: Viewpoint, direction: int) -> str:
    def ahead(point: Point) -> bool:
        sector = round(bearing(viewpoint.point, point) / math.tau * DIRECTIONS) % DIRECTIONS
        return point != viewpoint.point and sector == direction

    seen, floor = [], "a floor"
    for number in viewpoint.rooms:
        room = plan.rooms[number]
        seen += [f"a {mark.colour} {mark.name}" for mark in room.landmarks if ahead(mark.centre)]
        if ahead(room.centre):
            seen.insert(0, _contents(room))
            floor = f"a {room.colour} floor"
        for door in plan.doors:
            if number in door.rooms and ahead(door.centre):
                beyond = plan.rooms[sum(door.rooms) - number]
                # Only from a room's middle can one see through its doors.
                seen.append(
                    f"a doorway to {_contents(beyond)}" if viewpoint.point == room.centre else "a doorway"
                )
    return f"down: {floor}\nmiddle: {' and '.join(seen) or 'a wall'}\ntop: a ceiling"


def _contents(room: Room) -> str:
    marks = " and ".join(f"a {mark.name}" for mark in room.landmarks)
    return f"the {room.kind} with {marks}" if marks else f"the {room.kind}"


@dataclass(frozen=True)
class InstructionStyle:
    """The words and the level of detail with which the people of one house give directions."""

    detail: int
    turns: Sequence[str]
    code_words: Sequence[str]
    enter: Sequence[str]
    stop: str
    near: str
    nicknames: Mapping[str, str]  # by kind of room

    def instruction(self, random: Random, plan: FloorPlan, path: Sequence[Viewpoint], heading: float) -> str:
        """Returns an instruction for a path that runs from one room's middle through doors to others."""
        sentences = []
        for here, door, there in zip(path[::2], path[1::2], path[2::2], strict=False):
            quarter_turns = round((bearing(here.point, door.point) - heading) / (math.tau / 4)) % 4
            if random.random() < _CODE_SHARE:
                sentences.append(self.code_words[quarter_turns])
            else:
                sentences.append(
                    self._sentence(random, self.turns[quarter_turns], plan.rooms[there.rooms[0]])
                )
            heading = bearing(door.point, there.point)
        if mark := path[-1].landmark:
            colour = f"{mark.colour} " * (self.detail == DETAILED)
            sentences.append(f"{self.stop} {self.near} the {colour}{mark.name}")
        else:
            sentences.append(f"{self.stop} {'there' if self.detail == TERSE else 'in the middle'}")
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    def _sentence(self, random: Random, turn: str, room: Room) -> str:
        enter = f"{random.choice(self.enter)} the {self.nicknames.get(room.kind, room.kind)}"
        if self.detail == DETAILED and room.landmarks and random.random() < 0.6:
            enter += f" with the {random.choice(room.landmarks).name}"
        # Every other kind of room is the only one in its house, so its name alone shows the way.
        if room.kind != HALLWAY and random.random() < (0.5, 0.25, 0.1)[self.detail]:
            return enter
        return turn if self.detail == TERSE else f"{turn} and {enter}"


def draw_style(random: Random, plan: FloorPlan, number: int) -> InstructionStyle:
    kinds = [room.kind for room in plan.rooms if room.kind != HALLWAY]
    renamed = random.sample(kinds, min(len(kinds) // 2, len(_NICKNAMES)))
    return InstructionStyle(
        detail=(PLAIN, TERSE, DETAILED)[number % 3],
        turns=random.choice(_TURNS),
        code_words=random.sample(_CODE_WORDS, len(_CODE_WORDS)),
        enter=random.sample(_ENTER, 2),
        stop=random.choice(_STOP),
        near=random.choice(_NEAR),
        nicknames=dict(zip(renamed, random.sample(_NICKNAMES, len(renamed)), strict=True)),
    )
