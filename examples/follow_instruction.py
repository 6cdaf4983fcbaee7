"""A robot follows one instruction through its own waypoints: python examples/follow_instruction.py BUNDLE"""

import sys

import numpy as np

from edgenavi import Candidate, Policy

# A stand-in for the robot's map and captioner. For each waypoint: its position in metres with z up,
# its links, and what is seen towards +y, +x, -y and -x.
MAP = {
    "door": ((0, 0, 0), ["hall"], ["a hallway", "a wall", "a front door", "a wall"]),
    "hall": ((0, 2, 0), ["door", "corner"], ["a hallway", "a painting", "a front door", "a wall"]),
    "corner": ((0, 4, 0), ["hall", "dining", "bedroom"], ["a wall", "a dining table", "a hallway", "a bed"]),
    "bedroom": ((-2, 4, 0), ["corner"], ["a lamp", "a hallway", "a closet", "a bedroom with a bed"]),
    "dining": ((2, 4, 0), ["corner", "arch"], ["a dining table", "a kitchen", "a window", "a hallway"]),
    "arch": ((4, 4, 0), ["dining", "kitchen"], ["a wall", "a kitchen", "a wall", "a dining table"]),
    "kitchen": ((6, 4, 0), ["arch", "pantry"], ["a stove", "a pantry", "a kitchen sink", "a dining table"]),
    "pantry": ((8, 4, 0), ["kitchen"], ["a shelf", "a wall", "a shelf", "a kitchen"]),
}

policy = Policy(sys.argv[1])
trip = policy.start("Walk down the hallway, turn right, pass the table and stop in the kitchen.", heading=0.0)
here = "door"
while here is not None:
    position, links, captions = MAP[here]
    nearby = [Candidate.at_offset(to, *np.subtract(MAP[to][0], position)) for to in links]
    decision = trip.step(here, nearby, captions=captions)
    print(f"{here} -> {decision.viewpoint or 'stop'} (stop: {decision.stop_probability:.0%})")
    here = decision.viewpoint  # a real robot drives there now
