import json
import re

import jsonschema
import pytest

from edge_client.vehicles.messages import VehicleId
from shared.errors import InputError
from tests.edge_client.vehicles.bench import Bench
from tests.edge_client.vehicles.standins import error


def known_keys(schema):
    return set(re.findall(r'"(\w+)":', json.dumps(schema)))


@pytest.mark.parametrize("version", ["2.0.0", "2.1.0"])
def test_every_kind_of_message_passes_the_standards_schema_of_the_vehicles_version(real_data, version):
    if not (folder := real_data / "vda5050" / version).is_dir():
        pytest.skip(f"{folder} does not hold the standard's schemas")
    schemas = {file.stem: json.loads(file.read_bytes()) for file in folder.glob("*.schema")}
    bench = Bench(version=version, x=0.2)
    bench.car.obstacles["b", "c"] = error("edgeBlocked", edgeId="b-c")
    bench.send("abcg", "bg")
    assert bench.finish().phase == "arrived"
    assert len(bench.car.orders()) == 3 and bench.car.cancels()
    for topic, message in bench.car.received:
        jsonschema.Draft202012Validator(schemas[topic]).validate(message)
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d\dZ", message["timestamp"])
        other_spellings = (
            {"allowedDeviationXY", "instantActions", "actionType"} if version == "2.0.0" else set()
        )
        assert known_keys(message) <= known_keys(schemas[topic]) | other_spellings
    bench.car.report()  # The stand-in is held to the standard too.
    jsonschema.Draft202012Validator(schemas["state"]).validate(json.loads(bench.car.outbox[-1][1]))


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
