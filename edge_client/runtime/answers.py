"""What a policy answers: a decision at one viewpoint, or a plan of a whole route."""

import math
from dataclasses import dataclass, field
from typing import Literal

from shared.errors import InputError

Status = Literal["moving", "arrived", "blocked", "unsure"]


@dataclass(frozen=True, slots=True)
class Decision:
    viewpoint: str | None  # where to go next, or None to stop
    probabilities: dict[str, float]  # of each candidate
    stop_probability: float
    out_of_steps: bool = False  # it stops because it has made as many moves as it was trained to
    status: Status = "moving"  # or else why it stops


def decide(logits: list[float], viewpoints: list[str], out_of_steps: bool = False) -> Decision:
    """Decides by the logits of STOP and of each viewpoint. For a handful of numbers, lists beat numpy."""
    best = max(logits)
    odds = [math.exp(logit - best) for logit in logits]
    total = sum(odds)
    if not math.isfinite(total):
        raise InputError("the policy cannot decide: the features hold NaN, infinities or impossible values")
    action = 0 if out_of_steps else logits.index(best)
    probabilities = {viewpoint: odd / total for viewpoint, odd in zip(viewpoints, odds[1:], strict=False)}
    if action:
        return Decision(viewpoints[action - 1], probabilities, odds[0] / total)
    status: Status = "unsure" if out_of_steps else "arrived" if viewpoints else "blocked"
    return Decision(None, probabilities, odds[0] / total, out_of_steps, status)


@dataclass(frozen=True, slots=True)
class Alternative:
    route: list[str]
    stops: list[str]
    confidence: float


@dataclass(frozen=True, slots=True)
class Plan:
    route: list[str]  # waypoints, the start first
    stops: list[str]  # where it halts, the goal last; none if it is not to move, or no way leads there
    poses: list[tuple[float, float, float, float]]  # x, y, z and ROS yaw, for each waypoint of the route
    confidence: float  # that all of it is what was meant, with each stop within the success radius
    sure: bool
    alternatives: list[Alternative]
    reason: str = ""  # why it is not sure
    avoid: tuple[str, ...] = ()  # waypoints that the instruction rules out
    intent: str = "go"  # or "stop", or "none" for a remark or a bare prohibition; only "go" has stops
    actions: list[str] = field(default_factory=list)  # "pick", "drop" or "visit", for each stop
    from_correction: bool = False  # these words were demonstrated
    demonstration: str = ""  # the id of the demonstration that counts for them
