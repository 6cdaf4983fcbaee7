"""One job, from its first order to its end. Every transition is here; there is no I/O and no clock.

    sending -> driving -> arrived
       ^          |-> halted -> sending (the next leg, as an update of the same order)
       |          '-> rerouting: the order is cancelled, and a new one covers the stops that are left
       '-----------------'
    any of these -> cancelling -> cancelled or failed

Orders travel at QoS 0, so only the vehicle's state says whether one came. A copy keeps its ids, by which a
vehicle that has it ignores it. That protects nothing once the vehicle has forgotten the order, so a copy goes
only to one that has never shown the order, and is just as it was before. In any doubt the job fails.
"""

import math
from typing import Literal

from edge_client.vehicles.contact import Contact, Timing
from edge_client.vehicles.location import AT_WAYPOINT_METRES, Blocked, Floors, locate
from edge_client.vehicles.messages import Command, Error, State, VehicleError, instant_action, new_id
from edge_client.vehicles.order import Order, Plan, Planner
from shared.errors import EdgenaviError

Phase = Literal["sending", "driving", "halted", "rerouting", "cancelling", "arrived", "cancelled", "failed"]
ENDS = ("arrived", "cancelled", "failed")


def hindrance(state: State) -> str:
    """Returns why the vehicle cannot start a job, or "" if it can."""
    busy = f"the vehicle is busy with order {state.order_id!r}" if state.busy else ""
    return state.fault or busy or state.hold


class Cancellation:
    """An attempt to cancel one order, which is repeated until it is `done` or `ignored`.

    In version 2 `cancelOrder` names no order, so it must never reach a vehicle that has someone else's.
    `in_flight` says that the vehicle has yet to take or refuse an order or update, so it may still start.
    """

    def __init__(self, order_id: str, timing: Timing, now: float, in_flight: bool = False) -> None:
        self.done = self.ignored = False
        self._order_id, self._timing, self._in_flight = order_id, timing, in_flight
        self._action_id = ""
        self._began_at = self._sent_at = now

    def advance(self, contact: Contact, now: float) -> list[Command]:
        state = contact.live_state(now)
        if state is None:  # The vehicle may hear us though we do not hear it, so the cancel goes anyway.
            return [] if self._action_id else self.send(now)
        overdue = contact.heard_at - self._sent_at >= self._timing.retry
        if self._in_flight and not state.busy:
            if not self._action_id:
                return self.send(now)
            self.done = overdue  # A cancel can overtake its order inside the vehicle, so we wait.
        elif state.order_id != self._order_id or not state.busy:
            self.done = True
        elif self._action_id in state.unfinished_actions and state.driving:
            self._began_at = now  # Some vehicles can stop only at the next node.
        elif overdue and contact.heard_at - self._began_at > self._timing.timeout:
            self.ignored = True
        elif not self._action_id or (overdue and self._action_id not in state.unfinished_actions):
            return self.send(now)
        return []

    def send(self, now: float) -> list[Command]:
        self._action_id, self._sent_at = new_id("cancelOrder"), now
        return [instant_action("cancelOrder", self._action_id)]


class Job:
    """A plan that one vehicle is carrying out.

    `pause` is the seconds spent at each stop before the goal. If it is None, the vehicle waits at each for
    `release`.
    """

    def __init__(
        self, planner: Planner, plan: Plan, state: State, floors: Floors, timing: Timing, pause: float | None
    ) -> None:
        self.phase: Phase = "sending"
        self.error: EdgenaviError | None = None
        self.blocked: list[Blocked] = []
        self.visited: list[str] = []  # the stops made so far, in order
        self._planner, self._floors, self._timing, self._pause = planner, floors, timing, pause
        self._cancellation: Cancellation | None = None
        self._avoid, self._leave_at = plan.avoid, math.inf
        self._start(Order.along(plan, planner.graph, locate(planner.graph, state, floors), floors), state)

    def release(self) -> None:
        if self.phase == "halted":
            self._leave_at = -math.inf

    def cancel(self, now: float) -> None:
        if self.phase not in (*ENDS, "cancelling"):
            self._begin_cancellation("cancelling", now)

    def abandon(self, error: EdgenaviError, now: float) -> list[Command]:
        """Fails the job without the vehicle's confirmation, and returns one last command to cancel it."""
        ahead = self.order.nodes[self.order.leg_end].id
        self.error = type(error)(f"{error}. No cancel was confirmed, so it may still drive to {ahead!r}")
        self.phase = "failed"
        return Cancellation(self.order.id, self._timing, now).send(now)

    def advance(self, contact: Contact, now: float) -> list[Command]:
        """Returns the commands that are due. Call it after every event, and as time passes."""
        if self.phase in ENDS:
            return []
        state = contact.live_state(now)
        if state is None and contact.is_lost(now):
            return self.abandon(contact.offline_error(), now)
        commands = []
        try:
            if state:
                self._observe(state)
            if state and not self._cancellation:
                commands += self._follow(state, contact.heard_at, now)
            if self._cancellation:
                commands += self._advance_cancellation(self._cancellation, contact, now)
        except EdgenaviError as error:
            self.error = error
            self._begin_cancellation("cancelling", now)
            return self.advance(contact, now)
        return commands

    def _start(self, order: Order, state: State) -> None:
        self.order, self.reached, self._accepted = order, -1, False
        self.stops_left = [order.nodes[index].id for index in order.stop_indices]
        self._cancellation = None
        self._begin_sending(state)

    def _begin_sending(self, state: State) -> None:
        self.phase = "sending"
        self._state_before, self._old_errors = state, set(state.errors)
        self._sent_at: list[float] = []  # when each copy that the vehicle may yet take was sent

    def _observe(self, state: State) -> None:
        self._old_errors &= set(state.errors)
        self.reached = max(self.reached, self.order.reached(state))
        self._accepted |= state.order_id == self.order.id
        shows_leg = state.order_id == self.order.id and state.order_update_id == self.order.leg
        if self.phase == "sending" and shows_leg:
            self.phase = "driving"

    def _follow(self, state: State, heard_at: float, now: float) -> list[Command]:
        """Makes the transition that the vehicle's state calls for, or raises why the job must fail."""
        order, ours = self.order, state.order_id == self.order.id
        new = [error for error in state.errors if error not in self._old_errors]
        refusals = list(filter(order.is_refused_by, new)) if self.phase == "sending" else []
        if self._accepted and not ours:
            other = f"now has order {state.order_id!r}" if state.order_id else "has forgotten it"
            raise VehicleError(state.fault or f"the vehicle took the order, but {other}")
        if refusals:
            self._sent_at.clear()
        at_stop = self.phase == "driving" and order.reached(state) == order.leg_end and not state.driving
        if at_stop and order.leg_end == order.stop_indices[-1]:
            self.visited.append(self.stops_left.pop(0))
            self.phase = "arrived"
        elif self.phase != "halted" and (blockage := order.blockage(state, new)):
            self.blocked.append(blockage)
            self._begin_cancellation("rerouting", now)
        elif refusals:
            raise VehicleError(f"the vehicle refused the order: {_describe_errors(refusals)}")
        elif state.fault:
            raise VehicleError(state.fault)
        elif ours and not state.moving_or_due_to:
            dropped = f"the vehicle dropped the order at {state.last_node_id!r}"
            raise VehicleError(f"{dropped}: {_describe_errors(new) or 'someone else may have cancelled it'}")
        elif self.phase == "sending":
            return self._send(state, heard_at, now)
        elif at_stop:
            self.visited.append(self.stops_left.pop(0))
            self.phase, self._leave_at = "halted", math.inf if self._pause is None else now + self._pause
        # A vehicle refuses the update while a person who loads it stands in its protective field.
        elif self.phase == "halted" and now >= self._leave_at and not state.hold:
            self.order = order.next_leg()
            self._begin_sending(state)
            return self._follow(state, heard_at, now)  # The next leg may be known to be blocked.
        return []

    def _send(self, state: State, heard_at: float, now: float) -> list[Command]:
        if self._sent_at:
            if heard_at - self._sent_at[-1] < self._timing.retry:
                return []
            if not self._accepted and not _is_unchanged(self._state_before, state):
                raise VehicleError(
                    "the vehicle has moved, restarted or taken another order since ours was sent"
                )
            if len(self._sent_at) > 1 and now - self._sent_at[0] > self._timing.timeout:
                cause = _describe_errors(state.errors) or "does the broker let this account publish orders?"
                raise VehicleError(f"the vehicle does not take the order: {cause}")
        self._sent_at.append(now)
        return [self.order.command()]

    def _begin_cancellation(self, phase: Phase, now: float) -> None:
        in_flight = self.phase == "sending" and bool(self._sent_at)
        self._cancellation = self._cancellation or Cancellation(self.order.id, self._timing, now, in_flight)
        self.phase = phase

    def _advance_cancellation(
        self, cancellation: Cancellation, contact: Contact, now: float
    ) -> list[Command]:
        commands, state = cancellation.advance(contact, now), contact.live_state(now)
        if cancellation.ignored:
            cause = f"{self.error}; " if self.error else ""
            return self.abandon(VehicleError(f"{cause}the vehicle keeps its order"), now)
        if cancellation.done and state and self.phase == "rerouting":
            self._start(self._detour(state), state)
            return self._send(state, contact.heard_at, now)
        if cancellation.done and state:
            self.phase = "failed" if self.error else "cancelled"
        return commands

    def _detour(self, state: State) -> Order:
        """Returns an order for the remaining stops that avoids everything reported as blocked."""
        graph, stops, blockage = self._planner.graph, self.stops_left, self.blocked[-1]
        where = (
            repr(blockage) if isinstance(blockage, str) else "the lane from {!r} to {!r}".format(*blockage)
        )
        if why := state.fault or (state.busy and hindrance(state)):
            raise VehicleError(f"{where} is blocked, and {why}")
        # The vehicle may back out of a blocked lane, but no route may enter it from either end.
        start = locate(graph, state, self._floors, self.blocked)
        both_ways = self.blocked + [(lane[1], lane[0]) for lane in self.blocked if isinstance(lane, tuple)]
        avoid = [waypoint for waypoint in self._avoid if waypoint not in (start.waypoint, *stops)]
        plan = self._planner.reroute(stops, start.waypoint, start.heading, [*both_ways, *avoid])
        if not plan.stops or self.blocked.count(blockage) > 1:
            raise VehicleError(f"{where} is blocked, and there is no way round")
        return Order.along(plan, graph, start, self._floors)


def _describe_errors(errors: list[Error] | tuple[Error, ...]) -> str:
    return ", ".join(map(str, errors[-3:]))


def _is_unchanged(before: State, after: State) -> bool:
    """Returns whether the vehicle is idle, and has not moved, restarted or taken another order."""
    here, there = before.agv_position, after.agv_position
    stayed = here and there and math.hypot(here.x - there.x, here.y - there.y) <= AT_WAYPOINT_METRES
    same = (after.order_id, after.last_node_id) == (before.order_id, before.last_node_id)
    return bool(stayed) and same and not after.busy and after.header_id >= before.header_id
