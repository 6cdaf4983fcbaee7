"""The ways in which vehicles spell the fields on which the texts and schemas of VDA 5050 2.0 disagree.

A message has one spelling only, since some vehicles stop listening at the first key that they do not know.
"""

from dataclasses import dataclass
from typing import Literal

from edge_client.vehicles.messages import Command, new_id
from shared.errors import InputError, did_you_mean

InstantAction = Literal["stateRequest", "factsheetRequest", "cancelOrder"]


@dataclass(frozen=True)
class Dialect:
    instant_actions: str = "actions"  # the key of the list in an instantActions message
    instant_action_type: str = "actionType"  # the key of the type of each action in that list
    deviation: str = "allowedDeviationXY"  # the key of how far from a node the vehicle may pass
    passing_deviation: float = 0.0  # metres; it halts at any node that allows no deviation
    keeps_cancelled_nodes: bool = False  # It goes on listing the nodes of an order that was cancelled.
    takes_needless_cancel: bool = True  # It survives a cancel while it has no order.

    def instant_action(self, kind: InstantAction, action_id: str = "") -> Command:
        # A HARD request for a report would stop the vehicle.
        blocking = "HARD" if kind == "cancelOrder" else "NONE"
        action = {
            self.instant_action_type: kind,
            "actionId": action_id or new_id(kind),
            "blockingType": blocking,
        }
        return Command("instantActions", {self.instant_actions: [action]})


DIALECTS = {
    "standard": Dialect(),
    "schema-2.0": Dialect(instant_action_type="actionName", deviation="allowedDeviationXy"),
    "vda-5050-lib": Dialect("instantActions", deviation="allowedDeviationXy"),
    "isaac": Dialect(
        "instantActions", passing_deviation=0.25, keeps_cancelled_nodes=True, takes_needless_cancel=False
    ),
}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"no dialect is called {name[:80]!r}; {did_you_mean(name, DIALECTS)}")
    return DIALECTS[name]
