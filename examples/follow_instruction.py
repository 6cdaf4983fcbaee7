"""A robot follows one instruction through its own waypoints: python examples/follow_instruction.py BUNDLE"""

import sys

import numpy as np

from edgenavi import Candidate, Policy

# Stand-ins for the robot's map (metres, z up) and its captioner (here: towards +y, +x, -y and -x).
POSITIONS = {"door": (0, 0, 0), "hall": (0, 3, 0), "kitchen": (3, 3, 0), "bedroom": (-3, 3, 0)}
LINKS = {"door": ["hall"], "hall": ["door", "kitchen", "bedroom"], "kitchen": ["hall"], "bedroom": ["hall"]}
CAPTIONS = {
    "door": ["a hallway", "a wall", "a front door", "a wall"],
    "hall": ["a wall", "a kitchen with a stove", "a hallway and a door", "a bedroom with a bed"],
    "kitchen": ["a sink", "a kitchen with a stove", "a refrigerator", "a hallway"],
    "bedroom": ["a lamp", "a hallway", "a closet", "a bedroom with a bed"],
}

policy = Policy(sys.argv[1])
trip = policy.start("Walk down the hallway, turn right into the kitchen and stop by the stove.", heading=0.0)
here = "door"
while here is not None:
    nearby = [Candidate.at_offset(to, *np.subtract(POSITIONS[to], POSITIONS[here])) for to in LINKS[here]]
    decision = trip.step(here, nearby, captions=CAPTIONS[here])
    print(f"{here} -> {decision.viewpoint or 'stop'} (stop: {decision.stop_probability:.0%})")
    here = decision.viewpoint  # a real robot drives there now
