import json
import os
import re
from pathlib import Path

import jsonschema
import pytest

from edge_client.vehicles.messages import VehicleId
from shared.errors import InputError
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.stand_ins import error
from tests.virtual_vehicle.process import validation_faults


def known_keys(schema):
    return set(re.findall(r'"(\w+)":', json.dumps(schema)))


def read_schemas(version):
    data = os.environ.get("EDGENAVI_DATA")
    if not data or not Path(data, "vda5050").is_dir():
        pytest.skip("EDGENAVI_DATA does not name a folder with the standard's schemas in vda5050/")
    files = Path(data, "vda5050", version).glob("*.schema")
    return {file.stem: json.loads(file.read_bytes()) for file in files}


def kinds(topic, message):
    if topic == "instantActions":
        return {action["actionType"] for action in message["actions"]}
    first = message["nodes"][0]
    found = {
        "update" if message["orderUpdateId"] else "order": True,
        "horizon": not message["nodes"][-1]["released"],
        "deviation": "allowedDeviationXY" in first["nodePosition"],
        "start in a lane": first["nodeId"].endswith("-start"),
        "no edges": not message["edges"],
    }
    return {kind for kind, present in found.items() if present}


def every_kind_of_message(version):
    """Returns each (topic, message) that a vehicle is sent in two jobs, and then a state of its own."""
    bench = Bench(version=version, x=0.2)
    bench.car.obstacles["b", "c"] = error("edgeBlocked", edgeId="b-c")
    bench.send("abcg", "bg")
    assert bench.finish().phase == "arrived"
    assert len(bench.car.orders()) == 3
    bench.send("g")
    assert bench.finish().phase == "arrived"
    sent = {kind for topic, message in bench.car.received for kind in kinds(topic, message)}
    orders = {"order", "update", "horizon", "deviation", "start in a lane", "no edges"}
    assert sent == orders | {"stateRequest", "cancelOrder"}
    bench.car.report()  # The stand-in is held to the standard too.
    return bench.car.received, json.loads(bench.car.outbox[-1][1])


@pytest.mark.parametrize("version", ["2.0.0", "2.1.0"])
def test_every_kind_of_message_passes_the_standards_schema_of_the_vehicles_version(version):
    schemas = read_schemas(version)
    messages, state = every_kind_of_message(version)
    other_spellings = {"allowedDeviationXY", "instantActions", "actionType"} if version == "2.0.0" else set()
    for topic, message in messages:
        jsonschema.Draft202012Validator(schemas[topic]).validate(message)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d\dZ", message["timestamp"])
        assert known_keys(message) <= known_keys(schemas[topic]) | other_spellings
    jsonschema.Draft202012Validator(schemas["state"]).validate(state)


def test_every_kind_of_message_in_version_2_0_passes_the_validators_of_vda_5050_lib():
    messages, state = every_kind_of_message("2.0.0")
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
