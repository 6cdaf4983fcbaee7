"""How far a job has got. This is all that must be stored for another process to carry the job on."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from edge_client.runtime.answers import Plan
from edge_client.vehicles.course import Halt
from edge_client.vehicles.location import Blocked
from edge_client.vehicles.order import Order
from edge_client.vehicles.routes import Route, split_at_stops

PAUSE_SECONDS = 3.0
ENDS = ("arrived", "cancelled", "failed")

Phase = Literal[
    "starting", "sending", "driving", "halted", "rerouting", "cancelling", "arrived", "cancelled", "failed"
]


class Leg(Struct, frozen=True):
    route: Route  # It ends at the leg's stop.
    task: str = "visit"  # or "pick" or "drop", at the stop
    begun: int = 0  # the index in `route` up to which orders have been driven

    @property
    def stop(self) -> str:
        return self.route[-1]


class Progress(Struct, frozen=True):
    legs: tuple[Leg, ...]  # those that are left
    avoid: tuple[str, ...]  # the waypoints that the instruction rules out
    pause: float | None  # seconds at each stop before the goal, or None to wait there for a person
    phase: Phase = "starting"
    order: Order | None = None  # the latest
    leg_after: Leg | None = None  # the first leg as it will be after the order; None once that is driven
    taken: bool = False  # whether the vehicle has shown the order
    reached: int = -1  # the index of the order's last node that the vehicle has passed
    halt: Halt | None = None  # why it stands, until it has taken its next order
    cleared: tuple[Halt, ...] = ()  # the halts that a person has ended where the vehicle stands
    visited: tuple[str, ...] = ()  # the stops made
    blocked: tuple[Blocked, ...] = ()  # as the vehicle has reported
    detour: str = ""  # why the route differs from the plan's, if it does
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what has happened, for people to read
    reason: str = ""  # why it has failed or was cancelled, or is about to be
    has_failed: bool = False
    owes_cancel: bool = False  # It has ended out of touch, and the vehicle may still have the order.

    @classmethod
    def of(cls, plan: Plan, pause: float | None) -> "Progress":
        tasks = [*plan.actions, *["visit"] * len(plan.stops)]
        return cls(tuple(map(Leg, split_at_stops(plan.route, plan.stops), tasks)), tuple(plan.avoid), pause)

    @property
    def ended(self) -> bool:
        return self.phase in ENDS

    @property
    def is_over(self) -> bool:
        """Whether nothing more is to be sent to the vehicle."""
        return self.ended and not self.owes_cancel

    @property
    def failed_to_begin(self) -> bool:
        """Whether it has failed before its first stop, with no order that the vehicle may have taken."""
        return self.phase == "failed" and not (self.order or self.visited)

    @property
    def stops(self) -> tuple[str, ...]:
        """The stops still to come, the goal last."""
        return tuple(leg.stop for leg in self.legs)

    @property
    def waits_for_person(self) -> bool:
        return self.phase == "halted" and self.halt is not None and self.halt.needs_person

    @property
    def has_go_ahead(self) -> bool:
        """Whether a person has ended the halt, and the next order has yet to be sent."""
        return self.phase == "starting" and self.halt in self.cleared

    def unsent_route(self) -> Iterator[str]:
        """Yields the waypoints that follow the latest order, or all of them if there has been none."""
        legs = (self.leg_after, *self.legs[1:]) if self.leg_after else self.legs
        last = self.order.nodes[-1].waypoint if self.order else None
        for waypoint in (each for leg in legs for each in leg.route[leg.begun :]):
            if waypoint != last:
                yield (last := waypoint)
