"""What a policy answers: a decision at one viewpoint, or a plan of a whole route."""

import math
from dataclasses import dataclass

from shared.errors import InputError


@dataclass(frozen=True, slots=True)
class Decision:
    viewpoint: str | None  # where to go next, or None to stop
    probabilities: dict[str, float]  # of each candidate
    stop_probability: float
    out_of_steps: bool = False  # it stops because it has made as many moves as it was trained to


def decide(logits: list[float], viewpoints: list[str], out_of_steps: bool = False) -> Decision:
    """Decides by the logits of STOP and of each viewpoint. For a handful of numbers, lists beat numpy."""
    best = max(logits)
    odds = [math.exp(logit - best) for logit in logits]
    total = sum(odds)
    if not math.isfinite(total):
        raise InputError("the policy cannot decide: the features hold NaN, infinities or impossible values")
    action = 0 if out_of_steps else logits.index(best)
    probabilities = {viewpoint: odd / total for viewpoint, odd in zip(viewpoints, odds[1:], strict=False)}
    return Decision(viewpoints[action - 1] if action else None, probabilities, odds[0] / total, out_of_steps)


@dataclass(frozen=True, slots=True)
class Alternative:
    route: list[str]
    stops: list[str]
    confidence: float


@dataclass(frozen=True, slots=True)
class Plan:
    route: list[str]  # waypoints, the start first
    stops: list[str]  # where it halts, the goal last; none if no way leads there
    poses: list[tuple[float, float, float, float]]  # x, y, z and ROS yaw, for each waypoint of the route
    confidence: float  # that it ends within the success radius of what was meant
    sure: bool
    alternatives: list[Alternative]
    reason: str = ""  # why it is not sure
    avoid: tuple[str, ...] = ()  # waypoints that the instruction rules out
