"""One job, from its first order to its end. Every transition is here; there is no I/O and no clock.

    starting -> sending -> driving -> arrived
      ^  |                   |-> halted, at a stop or before a door, a lift or a dock
      |  '-> halted          '-> rerouting: the order is cancelled, since its way is shut
      '--- from halted and rerouting
    any of these -> cancelling -> cancelled or failed

Each order runs from where the vehicle stands to its next halt, on the site's map as it is at that moment.

Orders travel at QoS 0, so only the vehicle's state says whether one came. A copy keeps its ids, by which a
vehicle that has it ignores it. That protects nothing once the vehicle has forgotten the order, so a copy goes
only to one that has never shown the order, and is just as it was before. In any doubt the job fails.
The caller stores `progress` before it publishes an order, so all this holds across a restart too.
"""

import math
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from edge_client.vehicles.contact import Contact, Timing
from edge_client.vehicles.course import SPEED_HALT, Halt, Node, Outfit, lay_course
from edge_client.vehicles.factsheet import Factsheet
from edge_client.vehicles.location import Blocked, Floors, Location, NoWayError, label, locate, map_ids
from edge_client.vehicles.messages import Command, Error, State, VehicleError, new_id
from edge_client.vehicles.order import Order
from edge_client.vehicles.progress import Leg, Phase, Progress
from edge_client.vehicles.routes import Route, describe_obstacle, first_obstacle, shortest_way
from shared.errors import EdgenaviError
from shared.site.model import Site

_HEADWAY_METRES = 0.1  # A vehicle has got further once it is this much nearer to its next node.
_SLOWEST_SPEED = 0.1  # m/s, which is assumed of a vehicle that reports no position
_MOST_NOTES = 500


class Cancellation:
    """An attempt to cancel one order, which is repeated until it is `done` or `ignored`.

    In version 2 `cancelOrder` names no order, so it must never reach a vehicle that has someone else's.
    `in_flight` says that the vehicle has yet to take or refuse the order, so it may still start.
    """

    def __init__(self, order_id: str, timing: Timing, now: float, in_flight: bool = False) -> None:
        self.done = self.ignored = False
        self.action_ids: list[str] = []
        self.began_at = self.sent_at = self._unheeded_since = now
        self._order_id, self._timing, self._in_flight = order_id, timing, in_flight
        self._spelling: object = None

    def advance(self, contact: Contact, now: float) -> list[Command]:
        state, is_unsent = contact.live_state(now), self._spelling is not contact.dialect
        if state is None:  # The vehicle may hear us though we do not hear it, so one cancel goes anyway.
            self._unheeded_since = now
            return self._send(contact, now) if is_unsent and contact.state else []
        overdue = contact.heard_at - self.sent_at >= self._timing.retry
        under_way = not state.unfinished_actions.isdisjoint(self.action_ids)
        if self._in_flight and not state.busy:
            if is_unsent and contact.dialect.takes_needless_cancel:
                return self._send(contact, now)
            self.done = overdue  # A cancel can overtake its order inside the vehicle, so we wait.
        elif state.order_id != self._order_id or not state.busy:
            self.done = True
        elif overdue and contact.heard_at - self._unheeded_since > self._allowance(state, under_way):
            self.ignored = True
        elif is_unsent or (overdue and not under_way):
            return self._send(contact, now)
        return []

    def _allowance(self, state: State, under_way: bool) -> float:
        """Some vehicles can stop only at the next node."""
        return self._timing.long_stall if under_way and state.driving else self._timing.timeout

    def _send(self, contact: Contact, now: float) -> list[Command]:
        self.action_ids.append(new_id("cancelOrder"))
        self.sent_at, self._spelling = now, contact.dialect
        return [contact.dialect.instant_action("cancelOrder", self.action_ids[-1])]


class Job:
    """A plan that one vehicle is carrying out. It goes on from any `Progress` that it has ever had."""

    def __init__(
        self, progress: Progress, contact: Contact, site: Site, floors: Floors, timing: Timing, now: float
    ) -> None:
        self.progress = progress
        self.error: EdgenaviError | None = None
        self._contact, self._site, self._floors, self._timing = contact, site, floors, timing
        self._is_reviewed = False  # whether the routes have been checked against the site
        self._since = now  # when the phase began
        self._sent_at = [now] if progress.order else []  # when each copy of the order was sent
        self._old_errors: set[Error] | None = None  # those that the vehicle had before the order
        self._known_cancels: set[str] | None = None  # ours, and those from before the job
        self._headway: tuple[object, float, float] = None, math.inf, now  # a milestone, metres and a time
        self._tried_at = -math.inf  # the last search for a way that the map lacked
        self._cancellation: Cancellation | None = None
        if progress.phase in ("rerouting", "cancelling") or progress.owes_cancel:
            self._begin_cancellation(progress.phase, now)

    @property
    def awaited_since(self) -> float | None:
        """When something happened that the vehicle's next state is to confirm, if anything did."""
        progress = self.progress
        if self._cancellation:
            return self._cancellation.sent_at
        if progress.phase == "sending":
            return self._sent_at[-1]
        is_idle = self._contact.state and not self._contact.state.busy
        return self._headway[2] if progress.phase == "driving" and is_idle else None

    def resume(self, now: float) -> None:
        """Ends a halt, unless the vehicle is known to be held. If it cannot leave at once, it halts again."""
        halt, state = self.progress.halt, self._contact.live_state(now)
        if not halt or self.progress.phase != "halted" or halt.kind == "map":
            raise VehicleError("the job is not waiting for anyone")
        if why := state.hindrance if state else str(self._contact.offline_error()):
            raise VehicleError(f"it cannot go on now: {why}")
        self._enter("starting", now, "someone let it go on", cleared=(*self.progress.cleared, halt))

    def cancel(self, now: float, reason: str = "") -> None:
        if not self.progress.ended and self.progress.phase != "cancelling":
            self._update(reason or "someone asked to cancel it", reason=reason)
            self._begin_cancellation("cancelling", now)

    def fail(self, error: EdgenaviError, now: float) -> None:
        if not self.progress.ended and not self.progress.has_failed:
            self.error = error
            self._update(reason=str(error), has_failed=True)
            self._begin_cancellation("cancelling", now)

    def abandon(self, error: EdgenaviError, now: float) -> None:
        """Fails the job without waiting for the vehicle. Its order is cancelled if it is ever heard again."""
        self.fail(error, now)
        if (order := self.progress.order) and not self.progress.ended:
            ahead = label(self._site, order.nodes[-1].waypoint)
            causes = "; ".join(dict.fromkeys([self.progress.reason, str(error)]))
            self.error = type(error)(f"{causes}. No cancel was confirmed, so it may still drive to {ahead}")
            self._enter("failed", now, str(self.error), reason=str(self.error), owes_cancel=True)

    def advance(self, site: Site, now: float) -> list[Command]:
        """Returns the commands that are due. Call it after every event or call, and as time passes."""
        commands: list[Command] = []
        while not self.progress.is_over:
            before = self.progress
            try:
                commands += self._step(site, now)
            except EdgenaviError as error:
                self.fail(error, now)
            if self.progress is before:
                break
        return commands

    def _step(self, site: Site, now: float) -> list[Command]:
        if site is not self._site or not self._is_reviewed:
            self._review(site, now)
        if state := self._contact.live_state(now):
            self._observe(state, now)
        elif self._is_out_of_time(now):
            self.abandon(self._contact.offline_error(), now)
        phase, order = self.progress.phase, self.progress.order
        if self._cancellation:
            return self._advance_cancellation(self._cancellation, now)
        if self.progress.has_go_ahead and (asked := self._check_touch(now)) is not None:
            return asked
        if state and phase == "starting":
            return self._start_order(state, now)
        if state and order and phase in ("sending", "driving"):
            return self._follow(order, state, now)
        if self.progress.halt and phase == "halted":
            self._stand(self.progress.halt, state, now)
        if state and self.progress.waits_for_person:  # so that a go-ahead need not wait for it
            return self._request_factsheet(now) or []
        return []

    def _update(self, note: str = "", **changes: Any) -> None:
        if note and len(self.progress.notes) < _MOST_NOTES:
            changes["notes"] = (*self.progress.notes, note)
        if any(getattr(self.progress, key) != value for key, value in changes.items()):
            self.progress = replace(self.progress, **changes)

    def _enter(self, phase: Phase, now: float, note: str = "", **changes: Any) -> None:
        self._since = now
        self._update(note, phase=phase, **changes)

    def _warn(self, warning: str) -> None:
        if warning not in self.progress.warnings:
            self._update(warning, warnings=(*self.progress.warnings, warning))

    def _note_detour(self, cause: str) -> None:
        if cause != self.progress.detour:
            self._update(f"the route changes, since {cause}", detour=cause)

    def _halt(self, halt: Halt, now: float) -> None:
        self._enter("halted", now, "" if halt.kind == "pause" else halt.reason, halt=halt)

    def _observe(self, state: State, now: float) -> None:
        progress, order = self.progress, self.progress.order
        errors = set(state.errors)
        self._old_errors = errors if self._old_errors is None else errors & self._old_errors
        self._known_cancels = state.cancels if self._known_cancels is None else self._known_cancels
        if order and progress.leg_after and order.is_shown_by(state):
            self._update(taken=True, reached=order.reached(state, progress.reached))
            if not progress.taken and progress.phase in ("sending", "halted", "starting"):
                cleared = tuple({SPEED_HALT} & {*progress.cleared})  # That one is asked once in a job.
                self._enter("driving", now, halt=None, cleared=cleared)

    def _new_errors(self, state: State) -> list[Error]:
        return [error for error in state.errors if error not in (self._old_errors or ())]

    def _is_cancelled_by_others(self, state: State) -> bool:
        return not state.cancels <= (self._known_cancels or set())

    def _is_out_of_time(self, now: float) -> bool:
        """Whether a vehicle that is not heard must be given up. One that stands at a halt can do no harm."""
        progress, contact = self.progress, self._contact
        if progress.ended or progress.phase == "halted":
            return False
        if self._cancellation and progress.phase == "cancelling" and not progress.has_failed:
            return contact.is_lost(now) and now - self._cancellation.began_at > self._timing.patience
        return contact.is_lost(now, self._since if progress.phase == "starting" else -math.inf)

    # Between two orders

    def _stand(self, halt: Halt, state: State | None, now: float) -> None:
        if state and self._is_taken_over(state, now):
            return
        if halt.kind == "pause" and now - self._since >= (self.progress.pause or 0):
            self._enter("starting", now)
        elif halt.kind == "map" and now - self._since > self._timing.patience:
            raise NoWayError(halt.reason)
        elif halt.kind == "map" and state and now - self._tried_at > 5 * self._timing.retry:
            try:
                self._find_way(state, now)
            except NoWayError:
                return
            self._enter("starting", now, "the map has a way again")

    def _is_taken_over(self, state: State, now: float) -> bool:
        """Ends the job if another program has cancelled it, or has given the standing vehicle an order."""
        order = self.progress.order
        is_others = state.order_id not in ("", order.id, order.departure.order_id) if order else state.busy
        if self._is_cancelled_by_others(state):
            self.cancel(now, "another program cancelled it")
        elif is_others:
            raise VehicleError(f"the vehicle has taken another order, {state.order_id!r}")
        return self.progress.phase not in ("halted", "starting")

    def _start_order(self, state: State, now: float) -> list[Command]:
        contact, progress = self._contact, self.progress
        if self._is_taken_over(state, now):
            return []
        if progress.halt and progress.halt.needs_person and progress.halt not in progress.cleared:
            self._halt(progress.halt, now)
            return []
        if state.fault or (state.hindrance and now - self._since > self._timing.long_stall):
            raise VehicleError(state.hindrance)
        if state.hindrance:  # A vehicle refuses an order while the person who loads it is in its field.
            return self._ask_again(now) if progress.halt and progress.halt.needs_person else []
        if (asked := self._request_factsheet(now)) is not None:
            return asked
        factsheet = contact.factsheet or Factsheet()
        if self._sent_at and now - self._sent_at[-1] < min(factsheet.order_interval, self._timing.timeout):
            return []
        try:
            start, leg = self._find_way(state, now)
        except NoWayError as error:
            self._halt(Halt("map", str(error)), now)
            return []
        nodes = self._course(leg, start, factsheet)
        if halt := next((each for each in nodes[0].halts if each not in progress.cleared), None):
            self._halt(halt, now)
            return []
        waived = {SPEED_HALT} & {*progress.cleared}
        ends = (index for index in range(1, len(nodes)) if {*nodes[index].halts} - waived)
        last = min(next(ends, len(nodes) - 1), factsheet.most_edges or len(nodes))
        if last == 0 and not nodes[0].actions:
            self._reach_stop(leg, now, was_handled=False)
            return []
        order, after = Order.over(nodes[: last + 1], state), replace(leg, begun=leg.begun + last)
        if blockage := order.blockage(state, -1, self._new_errors(state)):
            self._reroute_round(blockage, now)
            return []
        self._old_errors, self._sent_at = set(state.errors), [now]
        note = f"order {order.id} was sent, to {label(self._site, nodes[last].waypoint)}"
        self._enter("sending", now, note, order=order, leg_after=after, taken=False, reached=-1)
        return [order.command(factsheet, contact.dialect)]

    def _request_factsheet(self, now: float) -> list[Command] | None:
        """Returns None unless the factsheet could change an order, and may still come."""
        is_needed = self._site.lane_rules or any(leg.task != "visit" for leg in self.progress.legs)
        return self._contact.request_factsheet(now) if is_needed else None

    def _find_way(self, state: State, now: float) -> tuple[Location, Leg]:
        """Returns where the vehicle stands, and the first leg as it can be driven from there.

        The route of a vehicle that stands in a lane starts with the waypoint behind it.
        """
        progress, site, leg = self.progress, self._site, self.progress.legs[0]
        self._tried_at, rest = now, leg.route[leg.begun :]
        sent_to = progress.order.nodes[-1].waypoint if progress.order and not progress.leg_after else ""
        start = locate(site, state, self._floors, progress.blocked, sent_to)
        entry = next((each for each in rest if each in start.entries), None)
        route = rest[rest.index(entry) :] if entry else ()
        if not start.at_waypoint and route[1:] and start.entries.get(route[1]) == entry:
            route = route[1:]
        obstacle = first_obstacle(site, route or rest, progress.blocked)
        is_on_route = route and not obstacle and start.at_waypoint
        if is_on_route and leg.begun and {*leg.route} <= site.waypoints.keys():
            return start, replace(leg, begun=len(leg.route) - len(route))
        if obstacle or not route:
            route = self._way_round(start, leg.stop, obstacle)
            cause = describe_obstacle(site, obstacle) if obstacle else progress.detour
            self._note_detour(cause or "the vehicle has left it")
        behind = () if start.at_waypoint else (start.entries[route[0]],)
        return start, Leg((*behind, *route), leg.task)

    def _way_round(self, start: Location, stop: str, obstacle: Blocked | None) -> Route:
        site, blocked = self._site, self.progress.blocked
        avoid = [each for each in self.progress.avoid if each != stop]
        if route := shortest_way(site, start, stop, [*avoid, *blocked]):
            return route
        if blocked and shortest_way(site, start, stop, avoid):
            raise VehicleError(f"{label(site, blocked[-1])} is blocked, and there is no way round")
        if stop not in site.waypoints:
            raise NoWayError("its next stop is no longer on the map")
        cause = f"{describe_obstacle(site, obstacle)}, and " if obstacle else ""
        raise NoWayError(f"{cause}no open lanes lead to {label(site, stop)}")

    def _course(self, leg: Leg, start: Location, factsheet: Factsheet) -> list[Node]:
        """Returns the leg's nodes from where the vehicle stands."""
        here = start.position
        outfit = Outfit(self._contact.vehicle.name, factsheet, map_ids(self._site, here, self._floors))
        nodes = lay_course(self._site, leg.route, leg.task, outfit, here.theta if here else 0.0)
        first, *others = nodes[leg.begun :]
        if here and not start.at_waypoint:
            first = replace(first, waypoint="", x=here.x, y=here.y)
        # The order that brought the vehicle here had this node's actions.
        return [replace(first, edge=None, actions=() if leg.begun else first.actions), *others]

    def _check_touch(self, now: float) -> list[Command] | None:
        """Returns None once the vehicle has been heard since a person's go-ahead."""
        contact = self._contact
        asked = contact.request_fresh_state(self._since, now)
        is_overdue = asked is not None and now - self._since > self._timing.answer
        if is_overdue or not contact.live_state(now) or contact.in_touch_since > self._since:
            return self._ask_again(now)
        return asked

    def _ask_again(self, now: float) -> list[Command]:
        """Takes a person's go-ahead back, since the vehicle must not start at some later moment."""
        cleared = tuple(each for each in self.progress.cleared if each != self.progress.halt)
        self._enter("halted", now, "the vehicle could not leave at once, so it waits again", cleared=cleared)
        return []

    # While the vehicle has an order, or is about to

    def _follow(self, order: Order, state: State, now: float) -> list[Command]:
        """Makes the transition that the vehicle's state calls for, or raises why the job must fail."""
        progress, new = self.progress, self._new_errors(state)
        if progress.taken and state.order_id != order.id:
            other = f"now has order {state.order_id!r}" if state.order_id else "has forgotten it"
            raise VehicleError(state.fault or f"the vehicle took the order, but {other}")
        refusals = [] if progress.taken else list(filter(order.is_refused_by, new))
        if refusals:  # There is nothing to cancel.
            self._update(leg_after=None, order=None)
        if self._is_done(order, state):
            self._finish_order(order, state, now)
        elif blockage := order.blockage(state, progress.reached, new):
            self._reroute_round(blockage, now)
        elif refusals and state.hold:
            self._enter("starting", now)
        elif refusals:
            raise VehicleError(f"the vehicle refused the order: {_describe_errors(refusals)}")
        elif state.fault:
            raise VehicleError(state.fault)
        elif not progress.taken:
            return self._send_again(order, state, now)
        elif not state.busy and self._is_cancelled_by_others(state):
            self.cancel(now, "another program cancelled it")
        else:
            self._check_actions(order, state)
            self._check_headway(order, state, new)
        return []

    def _send_again(self, order: Order, state: State, now: float) -> list[Command]:
        contact, timing, halt = self._contact, self._timing, self.progress.halt
        if contact.heard_at - self._sent_at[-1] < timing.retry:
            return []
        if not order.departure.still_holds(state):
            raise VehicleError("the vehicle has moved, restarted or taken another order since ours was sent")
        is_late = contact.in_touch_since > self._sent_at[0] or now - self._sent_at[0] > 3 * timing.retry
        if halt and halt.needs_person and (is_late or state.hold):
            return self._ask_again(now)
        if len(self._sent_at) > 1 and now - max(self._sent_at[0], contact.in_touch_since) > timing.timeout:
            topic, errors = contact.vehicle.topic("order"), _describe_errors(state.errors)
            raise VehicleError(
                f"the vehicle reports, but has not taken the order, which was sent {len(self._sent_at)} "
                f"times on {topic}; it reports {errors or 'no error'}"
            )
        if now - self._sent_at[-1] < min(timing.retry * len(self._sent_at), timing.timeout / 2) or state.hold:
            return []
        self._sent_at.append(now)
        return [order.command(contact.factsheet or Factsheet(), contact.dialect)]

    def _is_done(self, order: Order, state: State) -> bool:
        if self.progress.reached < order.last or not order.is_shown_by(state) or order.miss(state):
            return False
        actions = order.actions
        return all(
            each.action_status == "FINISHED" for each in state.action_states if each.action_id in actions
        )

    def _finish_order(self, order: Order, state: State, now: float) -> None:
        progress, leg = self.progress, self.progress.leg_after or self.progress.legs[0]
        for key, action in order.actions.items():
            if not state.action(key):
                self._warn(f"the vehicle did not report on its action {action.action_type!r}")
        self._update(legs=(leg, *progress.legs[1:]), leg_after=None)
        if leg.begun < len(leg.route) - 1:
            self._enter("starting", now)
        else:
            self._reach_stop(leg, now, any(each.action_type == leg.task for each in order.nodes[-1].actions))

    def _reach_stop(self, leg: Leg, now: float, was_handled: bool) -> None:
        progress, place = self.progress, label(self._site, leg.stop)
        self._update(
            f"it reached {place}",
            legs=progress.legs[1:],
            leg_after=None,
            halt=None,
            cleared=tuple({SPEED_HALT} & {*progress.cleared}),
            visited=(*progress.visited, leg.stop),
        )
        factsheet = self._contact.factsheet or Factsheet()
        if not was_handled and (needed := factsheet.needed_parameters(leg.task)):
            self._update(f"the vehicle's {leg.task} is not used, since the site gives no {', '.join(needed)}")
        if not progress.legs[1:]:
            self._enter("arrived", now, halt=None)
        elif progress.pause is None:
            self._halt(Halt("stop", f"it waits at {place} for someone to let it go on"), now)
        elif was_handled:
            self._enter("starting", now)
        else:
            self._halt(Halt("pause", f"it pauses at {place}"), now)

    def _check_actions(self, order: Order, state: State) -> None:
        if not self._is_cancelled_by_others(state):  # A cancel fails the actions that are left.
            for key, action in order.actions.items():
                if (shown := state.action(key)) and shown.action_status == "FAILED":
                    why = shown.result_description or _describe_errors(state.errors) or "it gives no reason"
                    raise VehicleError(f"the vehicle's action {action.action_type!r} failed: {why[:300]}")

    def _check_headway(self, order: Order, state: State, new: list[Error]) -> None:
        """Raises if the vehicle has given the order up, is not where it says, or has got no further."""
        reached, heard_at, here = self.progress.reached, self._contact.heard_at, state.agv_position
        behind, ahead = order.nodes[max(reached, 0)], order.nodes[min(max(reached, 0) + 1, order.last)]
        milestone = order.id, reached, state.hold, state.running_actions, state.busy
        metres = here.metres_to(ahead.x, ahead.y) if here else math.inf
        if milestone != self._headway[0] or metres < self._headway[1] - _HEADWAY_METRES:
            self._headway = milestone, metres, heard_at
        seconds, reports = heard_at - self._headway[2], f"; it reports {_describe_errors(new)}" * bool(new)
        is_idle = not state.busy and seconds >= self._timing.retry
        unseen = 0.0 if here else math.hypot(ahead.x - behind.x, ahead.y - behind.y) / _SLOWEST_SPEED
        is_excused = state.hold or state.running_actions or behind.floor != ahead.floor
        if is_idle and reached == order.last:
            fault, detail = "says that it has reached", f", but it {order.miss(state)}{reports}"
        elif is_idle and not state.node_states:
            fault, detail = "dropped the order on its way to", reports
        elif seconds > (self._timing.long_stall if is_excused else self._timing.stall) + unseen:
            fault = "has not finished its order at" if reached == order.last else "has got no nearer to"
            detail = f" for {seconds:.0f} s" + (f"; {state.hold}" if state.hold else reports)
        else:
            return
        raise VehicleError(f"the vehicle {fault} {label(self._site, ahead.waypoint)}{detail}")

    # When the map changes

    def _review(self, site: Site, now: float) -> None:
        """Warns of waypoints that have changed, and finds ways round the lanes that are no longer open."""
        before, progress = self._site, self.progress
        self._site, self._is_reviewed, self._tried_at = site, True, -math.inf
        if progress.ended or progress.phase == "cancelling":
            return
        order = progress.order if progress.leg_after else None
        sent = {n.waypoint: (n.x, n.y) for n in order.nodes[progress.reached + 1 :]} if order else {}
        planned = {w: before.waypoints[w].xy for w in progress.unsent_route() if w in before.waypoints}
        for waypoint, xy in (planned | sent).items():
            self._warn_of_change(before, waypoint, xy, was_sent=waypoint in sent)
        kept = 1 if order or progress.legs[0].begun else 0
        self._update(legs=(*progress.legs[:kept], *map(self._mended, progress.legs[kept:])))
        if order and progress.phase in ("sending", "driving"):
            # A vehicle may leave a lane that it started in, and it is warned of a waypoint that is gone.
            ahead = (edge.lane for i, edge in order.edges(progress.reached) if order.nodes[i - 1].waypoint)
            lanes = (lane for lane in ahead if {*lane} <= site.waypoints.keys())
            if shut := next((lane for lane in lanes if lane not in site.lanes), None):
                self._note_detour(describe_obstacle(site, shut))
                self._begin_cancellation("rerouting", now)

    def _warn_of_change(self, before: Site, waypoint: str, xy: tuple[float, float], was_sent: bool) -> None:
        now = self._site.waypoints.get(waypoint)
        if waypoint and (now is None or math.dist(now.xy, xy) > 0.01):
            fate = f"moved by {math.dist(now.xy, xy):.1f} m" if now else "deleted"
            too_late = "after the order was sent, so the vehicle drives to where it was"
            effect = too_late if was_sent else "during the job"
            self._warn(f"{label(before, waypoint)} was {fate} {effect}")

    def _mended(self, leg: Leg) -> Leg:
        """Returns the leg with a way round its obstacles. Without one, the vehicle will wait at its start."""
        site, progress = self._site, self.progress
        if obstacle := first_obstacle(site, leg.route, progress.blocked):
            shut = [*(each for each in progress.avoid if each != leg.stop), *progress.blocked]
            if route := shortest_way(site, Location.at(leg.route[0]), leg.stop, shut):
                self._note_detour(describe_obstacle(site, obstacle))
                return Leg(route, leg.task)
        return leg

    def _reroute_round(self, blockage: Blocked, now: float) -> None:
        blocked, where = self.progress.blocked, label(self._site, blockage)
        self._update(f"the vehicle reports that {where} is blocked", blocked=(*blocked, blockage))
        if blockage in blocked:
            raise VehicleError(f"{where} is blocked, and there is no way round")
        self._is_reviewed = False
        self._begin_cancellation("rerouting", now)

    # Cancelling

    def _begin_cancellation(self, phase: Phase, now: float) -> None:
        progress = self.progress
        self._enter(phase, now)
        if progress.order and progress.leg_after:
            fresh = Cancellation(progress.order.id, self._timing, now, in_flight=not progress.taken)
            self._cancellation = self._cancellation or fresh
        else:
            self._end_cancellation(now)

    def _advance_cancellation(self, cancellation: Cancellation, now: float) -> list[Command]:
        commands, state = cancellation.advance(self._contact, now), self._contact.live_state(now)
        self._known_cancels = {*(self._known_cancels or ()), *cancellation.action_ids}
        if cancellation.ignored:
            self.abandon(VehicleError("the vehicle keeps its order"), now)
        if state and (cancellation.done or cancellation.ignored):
            self._cancellation, self._known_cancels = None, self._known_cancels | state.cancels
            self._end_cancellation(now, state if cancellation.done else None)
        return commands

    def _end_cancellation(self, now: float, state: State | None = None) -> None:
        progress, order = self.progress, self.progress.order
        if progress.ended:
            self._update("the vehicle no longer has the order" if state else "", owes_cancel=False)
            return
        if state and order and not progress.has_failed and self._is_done(order, state):
            self._update("the vehicle had finished its order before the cancel took effect")
            self._finish_order(order, state, now)
        elif progress.phase == "rerouting":
            leg = progress.leg_after or progress.legs[0]
            undriven = order.last - max(progress.reached, 0) if order and progress.leg_after else 0
            driven = order and replace(order, nodes=order.nodes[: max(progress.reached, 0) + 1])
            legs = (Leg(leg.route[leg.begun - undriven :], leg.task), *progress.legs[1:])
            self._enter("starting", now, legs=legs, order=driven, leg_after=None)
        if progress.phase == "cancelling" and not self.progress.ended:
            if progress.has_failed:
                self._enter("failed", now, progress.reason, halt=None)
            else:
                self._enter("cancelled", now, "it was cancelled", halt=None)


def _describe_errors(errors: Iterable[Error]) -> str:
    return ", ".join(list(map(str, errors))[-3:])
