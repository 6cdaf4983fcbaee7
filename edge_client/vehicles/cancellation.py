"""Taking an order back. In version 2 `cancelOrder` names no order, so it must never reach another's."""

from edge_client.vehicles.contact import Contact, Timing
from edge_client.vehicles.messages import Command, instant_action, new_id


class Cancellation:
    """`in_flight`: the vehicle has yet to take or refuse an order or update, so it may still start."""

    def __init__(self, order_id: str, timing: Timing, now: float, in_flight: bool = False) -> None:
        self.done = self.ignored = False
        self._order_id, self._timing, self._in_flight = order_id, timing, in_flight
        self._action = ""
        self._began_at = self._sent_at = now

    def advance(self, contact: Contact, now: float) -> list[Command]:
        state = contact.live_state(now)
        if state is None:  # It may hear us though we do not hear it, and stopping it is what matters.
            return [] if self._action else self.send(now)
        overdue = contact.heard_at - self._sent_at >= self._timing.retry
        if self._in_flight and not state.busy:
            if not self._action:
                return self.send(now)
            self.done = overdue  # Not sooner, since a cancel can overtake its order inside the vehicle.
        elif state.order_id != self._order_id or not state.busy:
            self.done = True
        elif self._action in state.unfinished_actions and state.driving:
            self._began_at = now  # Some can stop only at the next node.
        elif overdue and contact.heard_at - self._began_at > self._timing.timeout:
            self.ignored = True
        elif not self._action or (overdue and self._action not in state.unfinished_actions):
            return self.send(now)
        return []

    def send(self, now: float) -> list[Command]:
        self._action, self._sent_at = new_id("cancelOrder"), now
        return [instant_action("cancelOrder", self._action)]
