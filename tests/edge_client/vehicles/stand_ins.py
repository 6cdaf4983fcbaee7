"""A site's graph, a planner of shortest routes, and a vehicle that follows the standard or a script."""

import json
import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

from shared.navigation.graph import Graph

#  d - e - f
#  |   |   |
#  a - b - c - g
PLACES = {"a": (0, 0), "b": (4, 0), "c": (8, 0), "d": (0, 4), "e": (4, 4), "f": (8, 4), "g": (12, 0)}
LINKS = ["ab", "bc", "cg", "ad", "be", "cf", "de", "ef"]


def site_graph(places=PLACES, links=LINKS, one_way=(), floors=()):
    ids = list(places)
    positions = [(*place, 0)[:3] for place in places.values()]
    links, one_way = ([tuple(map(ids.index, pair)) for pair in pairs] for pairs in (links, one_way))
    return Graph("site", ids, positions, links, one_way=one_way, floors=floors)


class Plan(NamedTuple):
    """A plan in which a string will do for a list of one-letter ids."""

    route: list
    stops: list
    avoid: tuple = ()


class ShortestRoutes:
    def __init__(self, graph=None):
        self.graph = graph or site_graph()

    def reroute(self, stops, start, heading=0.0, blocked=()):
        ids = self.graph.viewpoints
        lanes = [(a, b) for a, others in enumerate(self.graph.neighbours) for b in others]
        lanes = [(a, b) for a, b in lanes if (ids[a], ids[b]) not in blocked and ids[b] not in blocked]
        graph = Graph("open", ids, self.graph.positions, (), one_way=lanes)
        legs = [graph.shortest_path(a, b) for a, b in pairwise([start, *stops])]
        route = [start, *(waypoint for leg in legs for waypoint in leg[1:])]
        return Plan(route, list(stops)) if all(legs) else Plan([start], [])


def error(kind, level="WARNING", **references):
    listed = [{"referenceKey": key, "referenceValue": value} for key, value in references.items()]
    return {"errorType": kind, "errorLevel": level, "errorReferences": listed}


class ScriptedVehicle:
    """Takes orders as the standard's figure 8 says, and moves a node at each `step`. It does no I/O."""

    def __init__(self, version="2.1.0", x=0.0, y=0.0, map_id="ground"):
        self.version = version
        self.position = {"x": x, "y": y, "theta": 0.0, "mapId": map_id, "positionInitialized": True}
        self.outbox = deque()  # (topic, payload)
        self.received = []  # (topic, message)
        self.accepted = []  # the id of each new order
        self.passed = []
        self.ignores = set()  # "order", "stateRequest", "cancelOrder"
        self.refusal = lambda order: None  # an error to refuse the order with
        self.obstacles = {}  # for (from, to), the error to report halfway along
        self._clock = 0
        self.restart()

    def restart(self):
        self.nodes, self.edges, self._header_id = [], [], 0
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

    def cancels(self):
        actions = [a for topic, message in self.received if topic != "order" for a in message["actions"]]
        return [action for action in actions if action["actionType"] == "cancelOrder"]

    def announce(self, connection="ONLINE"):
        self._publish("connection", {"connectionState": connection})

    def report(self, **fields):
        self.fields |= fields
        position = {"agvPosition": self.position} if self.position else {}
        self._publish("state", self.fields | position | {"nodeStates": self.nodes, "edgeStates": self.edges})

    def receive(self, topic, payload):
        message = json.loads(payload)
        assert message["version"] == self.version
        self.received.append((topic, message))
        if topic == "order" and "order" not in self.ignores:
            self.take(message)
        for action in message.get("actions", ()):
            if action["actionType"] not in self.ignores:
                self._on_action(action)

    def step(self):
        if not self.nodes or not self.nodes[0]["released"]:
            return
        node, here = self.nodes[0], self.position
        if obstacle := self.obstacles.get((self.fields["lastNodeId"], node["nodeId"])):
            if obstacle not in self.fields["errors"]:
                here |= {key: 0.3 * here[key] + 0.7 * node["nodePosition"][key] for key in "xy"}
                self.report(driving=False, errors=[obstacle])
            return
        here |= {key: node["nodePosition"][key] for key in ("x", "y", "mapId")}
        self._pass_node()

    def _pass_node(self):
        node = self.nodes.pop(0)
        self.edges = [edge for edge in self.edges if edge["sequenceId"] > node["sequenceId"]]
        self.passed.append(node["nodeId"])
        driving = bool(self.nodes) and self.nodes[0]["released"]
        self.report(lastNodeId=node["nodeId"], lastNodeSequenceId=node["sequenceId"], driving=driving)

    def take(self, order):
        ids = {key: order[key] for key in ("orderId", "orderUpdateId")}
        is_new = order["orderId"] != self.fields["orderId"]
        if not is_new and order["orderUpdateId"] == self.fields["orderUpdateId"]:
            return
        if refusal := self.refusal(order) or self._objection(order, is_new):
            self.report(errors=[*self.fields["errors"], refusal])
            return
        self.nodes, self.edges = order["nodes"][not is_new :], order["edges"]
        self.report(**ids, errors=[], actionStates=[])
        if is_new:
            self.accepted.append(order["orderId"])
            self._pass_node()

    def _objection(self, order, is_new):
        first, here = order["nodes"][0], self.position
        place, last = first["nodePosition"], (self.fields["lastNodeId"], self.fields["lastNodeSequenceId"])
        gap = math.hypot(place["x"] - here["x"], place["y"] - here["y"])
        if is_new and (self.nodes or first["sequenceId"]):
            return error("orderError", orderId=order["orderId"])
        if is_new and (gap > place.get("allowedDeviationXY", 0.02) or place["mapId"] != here["mapId"]):
            return error("noRouteError", orderId=order["orderId"], nodeId=first["nodeId"])
        if not is_new and (first["nodeId"], first["sequenceId"]) != last:
            return error("orderUpdateError", orderId=order["orderId"])
        return None

    def _on_action(self, action):
        status = "FINISHED"
        if action["actionType"] == "cancelOrder":
            status = "FINISHED" if self.nodes else "FAILED"
            self.nodes, self.edges, self.fields["driving"] = [], [], False
        done = {"actionId": action["actionId"], "actionStatus": status}
        self.report(actionStates=[*self.fields["actionStates"], done])

    def _publish(self, topic, body):
        self._header_id += 1
        self._clock += 1
        header = {
            "headerId": self._header_id,
            "timestamp": f"2026-01-01T00:00:00.{self._clock:06}Z",
            "version": self.version,
            "manufacturer": "acme",
            "serialNumber": "0001",
        }
        self.outbox.append((topic, json.dumps(header | body).encode()))
