import json
import os
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest

from edge_client.vehicles.messages import VehicleId
from shared.errors import InputError
from shared.site.rules import Action, ActionParameter, FixtureActions, LaneRules
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.stand_ins import error, keys_in, make_site
from tests.virtual_vehicle.process import validation_faults


def read_schemas(version):
    data = os.environ.get("EDGENAVI_DATA")
    if not data or not Path(data, "vda5050").is_dir():
        pytest.skip("EDGENAVI_DATA does not name a folder with the standard's schemas in vda5050/")
    files = Path(data, "vda5050", version).glob("*.schema")
    return {file.stem: json.loads(file.read_bytes()) for file in files}


def kinds(topic, message):
    if topic == "instantActions":
        (action,) = message.get("actions") or message["instantActions"]
        return {action.get("actionType") or action["actionName"]}
    first, keys = message["nodes"][0], keys_in(message)
    found = {
        "update" if message["orderUpdateId"] else "order": True,
        "deviation": keys & {"allowedDeviationXY", "allowedDeviationXy"},
        "start in a lane": first["nodeId"].endswith("-start"),
        "no edges": not message["edges"],
        "rules": keys >= {"maxSpeed", "orientation", "rotationAllowed"},
        "actions": "actionParameters" in keys,
    }
    return {kind for kind, present in found.items() if present}


def every_kind_of_message(version, dialect):
    """Returns each (topic, message) that a vehicle is sent in two jobs, and then a state of its own."""
    rules = LaneRules(speed_limit=0.5, orientation=3.0, rotation_allowed=False)
    lifting = FixtureActions(
        "drop", after=(Action("lower", action_parameters=(ActionParameter("height", 0.1),)),)
    )
    site = replace(make_site().with_lane_rules({("a", "b"): rules}), fixture_actions=(lifting,))
    bench = Bench(site, version=version, x=0.2, dialect=dialect, connect=False, habits=["keeps-nodes"])
    bench.find_retained()
    bench.until(lambda: bench.status.online)
    bench.car.obstacles["b", "c"] = error("edgeBlocked", edgeId="b-c")
    bench.send("abcg", "bg")
    assert bench.finish().phase == "arrived"
    bench.send("g", actions=["drop"])
    assert bench.finish().phase == "arrived"
    sent = {kind for topic, message in bench.car.received for kind in kinds(topic, message)}
    orders = {"order", "update", "deviation", "start in a lane", "no edges", "rules", "actions"}
    assert sent == orders | {"stateRequest", "factsheetRequest", "cancelOrder"}
    bench.car.report()  # The stand-in is held to the standard too.
    return bench.car.received, json.loads(bench.car.outbox[-1][1])


@pytest.mark.parametrize(("version", "dialect"), [("2.0.0", "schema-2.0"), ("2.1.0", None)])
def test_every_kind_of_message_passes_the_standards_schema_and_has_no_other_key(version, dialect):
    schemas = read_schemas(version)
    messages, state = every_kind_of_message(version, dialect)
    for topic, message in messages:
        jsonschema.Draft202012Validator(schemas[topic]).validate(message)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d\dZ", message["timestamp"])
        assert keys_in(message) <= keys_in(schemas[topic])
    jsonschema.Draft202012Validator(schemas["state"]).validate(state)


def test_every_kind_of_message_in_its_dialect_passes_the_validators_of_vda_5050_lib():
    messages, state = every_kind_of_message("2.0.0", "vda-5050-lib")
    assert validation_faults([*messages, ("state", state)]) == [None] * (len(messages) + 1)
    damaged = [(topic, message | {"headerId": "one"}) for topic, message in messages]
    assert all("headerId" in fault for fault in validation_faults(damaged))


@pytest.mark.parametrize(
    "name", ["acme", "acme/", "a/b/c", "acme/+", "#/1", "$SYS/1", "acme/1\n", "a/" + "1" * 999]
)
def test_a_name_that_is_not_one_vehicles_is_refused(name):
    with pytest.raises(InputError, match="MANUFACTURER/SERIAL"):
        VehicleId.parse(name)


def test_topics_follow_the_prefix():
    assert VehicleId.parse("Müller AG/7", "site/uagv/v2").topic("order") == "site/uagv/v2/Müller AG/7/order"
    with pytest.raises(InputError, match="start of a topic"):
        VehicleId.parse("acme/1", "uagv/#")
