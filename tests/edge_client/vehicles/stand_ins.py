"""A site, a planner of shortest routes, and a vehicle that follows the standard, a habit or a script."""

import json
import math
from collections import deque
from dataclasses import replace
from itertools import pairwise

from edge_client.runtime.answers import Alternative, Plan
from shared.site.model import Site, Waypoint, both_ways

#  d - e - f
#  |   |   |
#  a - b - c - g
PLACES = {"a": (0, 0), "b": (4, 0), "c": (8, 0), "d": (0, 4), "e": (4, 4), "f": (8, 4), "g": (12, 0)}
LINKS = ["ab", "bc", "cg", "ad", "be", "cf", "de", "ef"]


def make_site(places=PLACES, links=LINKS, one_way=(), floors=()):
    floors = floors or [""] * len(places)
    waypoints = [Waypoint(name, at, floor) for (name, at), floor in zip(places.items(), floors, strict=True)]
    return Site.of("site", waypoints, both_ways(map(tuple, links)) - {(b, a) for a, b in one_way})


def closed(site, *links):
    lanes = both_ways(map(tuple, links))
    return replace(site, lanes=site.lanes - lanes, closed=site.closed | lanes)


def make_plan(route, stops=None, **fields):
    """A string will do for a list of one-letter ids."""
    stops = list(route[-1:] if stops is None else stops)
    fields = {"confidence": 1.0, "sure": True, "alternatives": [], "actions": ["visit"] * len(stops)} | fields
    return Plan(list(route), stops, [(0.0, 0.0, 0.0, 0.0)] * len(route), **fields)


class ShortestRoutes:
    """An instruction is the ids of its stops, "stop" or "hello". "c or f" is unsure, and "<" comes back."""

    def __init__(self, site=None):
        self.site = site or make_site()

    def plan(self, instruction, start, heading=0.0):
        if instruction in ("stop", "hello"):
            return make_plan([start], [], intent="stop" if instruction == "stop" else "none")
        plan, *others = (self.reroute(each.replace("<", start), start) for each in instruction.split(" or "))
        others = [Alternative(each.route, each.stops, 0.4) for each in others]
        return (
            replace(plan, sure=False, alternatives=others, reason="it has two readings") if others else plan
        )

    def reroute(self, stops, start, heading=0.0, blocked=()):
        lanes = frozenset(lane for lane in self.site.lanes if lane not in blocked and lane[1] not in blocked)
        graph = replace(self.site, lanes=lanes).graph
        legs = [graph.shortest_path(a, b) for a, b in pairwise([start, *stops])]
        if not all(legs):
            return make_plan([start], [], confidence=0.0, sure=False, reason="it cannot be reached")
        return make_plan([start, *(waypoint for leg in legs for waypoint in leg[1:])], stops)


def error(kind, level="WARNING", **references):
    listed = [{"referenceKey": key, "referenceValue": value} for key, value in references.items()]
    return {"errorType": kind, "errorLevel": level, "errorReferences": listed}


def keys_in(value):
    if isinstance(value, dict):
        return {*value}.union(*map(keys_in, value.values()))
    return set().union(*map(keys_in, value)) if isinstance(value, list) else set()


class ScriptedVehicle:
    """Takes orders as the standard's figure 8 says, and moves a node at each `step`. It does no I/O.

    Each of its `habits` is one that a public connector or simulator has.
    """

    def __init__(self, version="2.1.0", x=0.0, y=0.0, map_id="ground", name="acme/0001", habits=()):
        self.version, self.name, self.habits = version, name, set(habits)
        self.position = {"x": x, "y": y, "theta": 0.0, "mapId": map_id, "positionInitialized": True}
        self.outbox = deque()  # (topic, payload)
        self.received = []  # (topic, message)
        self.accepted = []  # the id of each new order
        self.passed = []  # A node at which one order ends and the next begins counts once.
        self.performed = []  # (node, action) for each action of an order
        self.ignores = set()  # "order", or types of instant actions
        self.refusal = lambda order: None  # an error to refuse the order with
        self.obstacles = {}  # for (from, to), the error to report halfway along
        self.factsheet = None
        self.action_status = "FINISHED"  # that its orders' actions get to
        self.moving, self.steps = True, 0  # While it is not moving, it passes only so many more nodes.
        self.in_touch = True
        self._clock, self._is_deaf = 0, False
        self.restart()

    def restart(self):
        self.nodes, self.edges, self._kept, self._header_id = [], [], [], 0
        self.fields = {
            "orderId": "",
            "orderUpdateId": 0,
            "lastNodeId": "",
            "lastNodeSequenceId": 0,
            "driving": False,
            "operatingMode": "AUTOMATIC",
            "actionStates": [],
            "errors": [],
            "batteryState": {"batteryCharge": 80, "charging": False},
            "safetyState": {"eStop": "NONE", "fieldViolation": False},
        }

    def orders(self):
        return [message for topic, message in self.received if topic == "order"]

    def instant_actions(self):
        messages = (message for topic, message in self.received if topic != "order")
        return [action["actionType"] for m in messages for action in m.get("actions") or m["instantActions"]]

    def cancels(self):
        return [kind for kind in self.instant_actions() if kind == "cancelOrder"]

    def announce(self, connection="ONLINE"):
        self._publish("connection", {"connectionState": connection})

    def publish_factsheet(self):
        self._publish("factsheet", self.factsheet)

    def report(self, **fields):
        self.fields |= fields
        state = self.fields | {"nodeStates": self._kept + self.nodes, "edgeStates": self.edges}
        if "no-position" not in self.habits:
            state["agvPosition"] = self.position
        self._publish("state", state | ({"version": ""} if "no-version" in self.habits else {}))

    def receive(self, topic, payload):
        message = json.loads(payload)
        assert message["version"] == self.version
        if not self.in_touch:
            return
        self.received.append((topic, message))
        key = "instantActions" if "other-key" in self.habits else "actions"
        unknown = keys_in(message) & {"actionName", "allowedDeviationXy", "orientationType"}
        self._is_deaf |= "strict-keys" in self.habits and bool(
            unknown or {"actions", "instantActions"} & {*message} - {key}
        )
        if self._is_deaf:
            return
        if topic == "order" and "order" not in self.ignores:
            self.take(message)
        for action in message.get("actions") or message.get("instantActions", ()):
            if (kind := action.get("actionType") or action["actionName"]) not in self.ignores:
                self._on_action(action | {"actionType": kind})

    def step(self):
        is_running = any(each["actionStatus"] == "RUNNING" for each in self.fields["actionStates"])
        is_held = self.fields["safetyState"]["eStop"] != "NONE" or not (self.moving or self.steps)
        if is_running or is_held or not self._may_drive_on():
            return
        node, here = self.nodes[0], self.position
        if obstacle := self.obstacles.get((self.fields["lastNodeId"], node["nodeId"])):
            if obstacle not in self.fields["errors"]:
                here |= {key: 0.3 * here[key] + 0.7 * node["nodePosition"][key] for key in "xy"}
                self.report(driving=False, errors=[obstacle])
            return
        if "stays-behind" not in self.habits:
            here |= {key: node["nodePosition"][key] for key in ("x", "y", "mapId")}
        self.steps = max(self.steps - 1, 0)
        self._pass_node()

    def take(self, order):
        ids = {key: order[key] for key in ("orderId", "orderUpdateId")}
        is_new = order["orderId"] != self.fields["orderId"]
        if not is_new and (
            order["orderUpdateId"] == self.fields["orderUpdateId"] or "no-horizon" in self.habits
        ):
            return
        if "needs-theta" in self.habits and not all("theta" in n["nodePosition"] for n in order["nodes"]):
            return
        if refusal := self.refusal(order) or self._objection(order, is_new):
            self.report(errors=[*self.fields["errors"], refusal])
            return
        self.nodes, self.edges, self._kept = list(order["nodes"]), order["edges"], []
        self._last_sequence_id = self.nodes[-1]["sequenceId"]
        actions = (action for node in self.nodes for action in node["actions"])
        waiting = [{"actionId": action["actionId"], "actionStatus": "WAITING"} for action in actions]
        self.report(**ids, errors=[], actionStates=waiting)
        self.accepted += [order["orderId"]] * is_new
        self._pass_node()

    def _may_drive_on(self):
        return bool(self.nodes) and (self.nodes[0]["released"] or "no-horizon" in self.habits)

    def _pass_node(self):
        node = self.nodes.pop(0)
        self._kept += [node] * ("keeps-nodes" in self.habits)
        self.edges = [edge for edge in self.edges if edge["sequenceId"] > node["sequenceId"]]
        self.passed += [node["nodeId"]] * (self.passed[-1:] != [node["nodeId"]])
        for action in node["actions"]:
            self.performed.append((node["nodeId"], action.get("actionType")))
            shown = next(
                each for each in self.fields["actionStates"] if each["actionId"] == action["actionId"]
            )
            shown["actionStatus"] = self.action_status
        driving = "stays-driving" in self.habits or (self._may_drive_on() and not self._kept)
        self.report(lastNodeId=node["nodeId"], lastNodeSequenceId=node["sequenceId"], driving=driving)

    def _objection(self, order, is_new):
        first, here = order["nodes"][0], self.position
        place, last = first["nodePosition"], (self.fields["lastNodeId"], self.fields["lastNodeSequenceId"])
        is_away = math.hypot(place["x"] - here["x"], place["y"] - here["y"]) > (
            place.get("allowedDeviationXY") or place.get("allowedDeviationXy", 0.02)
        )
        if is_new and (self.nodes or self._kept or first["sequenceId"]):
            return error("orderError", orderId=order["orderId"])
        if is_new and "no-position" not in self.habits and (is_away or place["mapId"] != here["mapId"]):
            return error("noRouteError", orderId=order["orderId"], nodeId=first["nodeId"])
        joins = "last-node" not in self.habits or is_new or first["sequenceId"] == self._last_sequence_id
        if not is_new and ((first["nodeId"], first["sequenceId"]) != last or not joins):
            return error("orderUpdateError", orderId=order["orderId"])
        return None

    def _on_action(self, action):
        status, others = "FINISHED", self.fields["actionStates"]
        if action["actionType"] == "factsheetRequest" and self.factsheet:
            self.publish_factsheet()
        if action["actionType"] == "cancelOrder":
            status = "FINISHED" if self.nodes else "FAILED"
            others = [
                each | {"actionStatus": "FAILED"} if each["actionStatus"] != "FINISHED" else each
                for each in others
            ]
            self._kept = self.nodes if "keeps-cancelled-nodes" in self.habits else []
            self.nodes, self.edges, self.fields["driving"] = [], [], False
        self.report(actionStates=[*others, {"actionId": action["actionId"], "actionStatus": status}])

    def _publish(self, topic, body):
        self._header_id += 1
        self._clock += 1
        manufacturer, serial_number = self.name.split("/")
        header = {
            "headerId": self._header_id,
            "timestamp": f"2026-01-01T00:00:00.{self._clock:06}Z",
            "version": self.version,
            "manufacturer": manufacturer,
            "serialNumber": serial_number,
        }
        if self.in_touch:
            self.outbox.append((topic, json.dumps(header | body).encode()))
