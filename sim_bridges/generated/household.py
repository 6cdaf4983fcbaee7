"""How the people of one generated house give directions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from sim_bridges.generated.layout import HALLWAY
from sim_bridges.generated.plan import Plan, Room, Spot, bearing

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


@dataclass(frozen=True)
class Household:
    detail: int
    turns: Sequence[str]
    code_words: Sequence[str]
    enter: Sequence[str]
    stop: str
    near: str
    nicknames: Mapping[str, str]  # by kind of room

    def direct(self, random: Random, plan: Plan, path: Sequence[Spot], heading: float) -> str:
        """An instruction for a path that runs from a room's middle through doors and further middles."""
        sentences = []
        for here, door, there in zip(path[::2], path[1::2], path[2::2], strict=False):
            quarter_turns = round((bearing(here.point, door.point) - heading) / (math.tau / 4)) % 4
            if random.random() < _CODE_SHARE:
                sentences.append(self.code_words[quarter_turns])
            else:
                sentences.append(self._hop(random, self.turns[quarter_turns], plan.rooms[there.rooms[0]]))
            heading = bearing(door.point, there.point)
        if mark := path[-1].landmark:
            colour = f"{mark.colour} " * (self.detail == DETAILED)
            sentences.append(f"{self.stop} {self.near} the {colour}{mark.name}")
        else:
            sentences.append(f"{self.stop} {'there' if self.detail == TERSE else 'in the middle'}")
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    def _hop(self, random: Random, turn: str, room: Room) -> str:
        enter = f"{random.choice(self.enter)} the {self.nicknames.get(room.kind, room.kind)}"
        if self.detail == DETAILED and room.landmarks and random.random() < 0.6:
            enter += f" with the {random.choice(room.landmarks).name}"
        # Every other kind of room is the only one in its house, so its name alone shows the way.
        if room.kind != HALLWAY and random.random() < (0.5, 0.25, 0.1)[self.detail]:
            return enter
        return turn if self.detail == TERSE else f"{turn} and {enter}"


def draw_household(random: Random, plan: Plan, number: int) -> Household:
    kinds = [room.kind for room in plan.rooms if room.kind != HALLWAY]
    renamed = random.sample(kinds, min(len(kinds) // 2, len(_NICKNAMES)))
    return Household(
        detail=(PLAIN, TERSE, DETAILED)[number % 3],
        turns=random.choice(_TURNS),
        code_words=random.sample(_CODE_WORDS, len(_CODE_WORDS)),
        enter=random.sample(_ENTER, 2),
        stop=random.choice(_STOP),
        near=random.choice(_NEAR),
        nicknames=dict(zip(renamed, random.sample(_NICKNAMES, len(renamed)), strict=True)),
    )
