"""The documented API, with the real planner and a scripted vehicle on Mosquitto."""

import jsonschema
import pytest

from edge_client.vehicles.queue import JobQueue
from edge_client.vehicles.store import open_jobs
from edgenavi.console.editing import Editor
from edgenavi.console.planning import Planning
from shared.site import edits
from sim_bridges.data.folder import DataFolder
from tests.brokers import Mosquitto, wait_until
from tests.edge_client.vehicles.on_broker import NAME, connected, watch
from tests.edge_client.vehicles.stand_ins import ScriptedVehicle
from tests.edgenavi.console.in_process import Tab, app_for
from tests.sites import edit_site

ERRAND = "take the post from the kitchen to the lab"


class Client:
    """Holds each reply to the schema that `openapi.json` gives for its route and status."""

    def __init__(self, app):
        self._client = Tab(app).client
        self.document = self._client.get("/api/v1/openapi.json").json

    def call(self, method, route, status=200, id=None, **options):
        reply = self._client.open(f"/api/v1{route.format(id=id)}", method=method, **options)
        assert reply.status_code == status, reply.text
        described = self.document["paths"][route][method]["responses"][str(status)]
        schema = described["content"]["application/json"]["schema"]
        jsonschema.Draft202012Validator(self.document | schema).validate(reply.json)
        return reply.json

    def give(self, instruction, status=201, **fields):
        return self.call("post", "/jobs", status, json={"instruction": instruction, **fields})

    def act(self, job, verb, status=200, **fields):
        return self.call("post", f"/jobs/{{id}}/{verb}", status, job["id"], json=fields)

    def reach(self, job, state):
        def reached():
            now = self.call("get", "/jobs/{id}", id=job["id"])
            return now if now["state"] == state or now["ended"] else None

        job = wait_until(reached)
        assert job["state"] == state, job["reason"]
        return job

    def vehicle(self):
        return self.call("get", "/vehicles")["vehicles"][0]


@pytest.fixture
def car():
    return ScriptedVehicle()


@pytest.fixture
def api(folder, bundle, car, tmp_path):
    planning = Planning(Editor(DataFolder(folder)), bundle)
    with Mosquitto(tmp_path) as broker, connected(car, broker, period=0.1), open_jobs(tmp_path) as store:
        control = watch(broker, planner=planning.policy())
        jobs = JobQueue(control, store, planning.policy, "office", planning.last_policy)
        with jobs.control, jobs:
            client = Client(app_for(folder, bundle=bundle, jobs=jobs))
            wait_until(lambda: client.vehicle()["online"])
            yield client


def test_an_errand_is_planned_given_once_resumed_and_listed(api, car):
    plan = api.call("post", "/plans", json={"instruction": ERRAND, "vehicle": NAME})
    assert (plan["route"], plan["actions"], car.orders()) == (list("abcd"), ["pick", "drop"], [])
    job = api.give(ERRAND, key="post", wait=True)
    waiting = api.reach(job, "waiting")
    assert (waiting["can_resume"], waiting["sent"], waiting["stops"]) == (True, 3, ["d"])
    assert [point["id"] for point in waiting["route"]] == list("abcd")
    assert (api.vehicle()["state"], api.vehicle()["waypoint"], api.vehicle()["job"]) == (
        "busy",
        "c",
        job["id"],
    )
    api.act(job, "resume")
    assert api.reach(job, "arrived")["visited"] == list("cd")
    repeat = {"json": {"instruction": ERRAND, "wait": True}, "headers": {"Idempotency-Key": "post"}}
    assert api.call("post", "/jobs", **repeat)["state"] == "arrived"
    assert [each["id"] for each in api.call("get", "/jobs")["jobs"]] == [job["id"]]
    assert car.passed == list("abcd")


def test_a_go_ahead_is_refused_with_the_reason_even_if_the_outage_has_not_yet_shown(api, car):
    job = api.reach(api.give(ERRAND, wait=True), "waiting")
    car.fields["safetyState"] = {"eStop": "MANUAL", "fieldViolation": False}
    wait_until(lambda: api.vehicle()["state"] == "held")
    assert "emergency stop" in api.act(job, "resume", 409)["error"]
    car.fields["safetyState"] = {"eStop": "NONE", "fieldViolation": False}
    wait_until(lambda: api.vehicle()["state"] == "busy")
    car.in_touch = False
    heard = car.received.copy()
    wait_until(lambda: not car.outbox and api.vehicle()["online"])
    assert "does not answer" in api.act(job, "resume", 409)["error"]
    car.in_touch = True
    assert api.act(job, "cancel")["state"] == "cancelled" and car.received == heard


def test_an_unsure_job_waits_for_its_reading_and_stop_cancels_it(api, car, folder):
    edit_site(folder, edits.add_names, "f", ["the printer"])
    edit_site(folder, edits.add_names, "d", ["the printer"])
    car.moving = False
    job = api.give("go to the printer in the cellar")
    assert job["state"] == "unconfirmed" and job["reason"]
    api.act(job, "confirm", 400, stops=["z"])
    api.act(job, "confirm", stops=["f"])
    assert wait_until(car.orders)[0]["nodes"][-1]["nodeId"] == "f"
    assert api.give("stop")["state"] == "cancelled"
    api.reach(job, "cancelled")
    assert not car.nodes


def test_stop_cancels_and_nothing_else_is_taken_while_the_map_cannot_be_read(api, car, folder):
    car.moving = False
    file = folder / "waypoints" / "office.jsonl"
    whole = file.read_bytes()
    for damage, cause in (lambda: file.write_bytes(whole + b'{"id": '), file.name), (file.unlink, "a map"):
        file.write_bytes(whole)
        job = api.reach(api.give("go to the lab"), "driving")
        wait_until(lambda: car.nodes)
        damage()
        assert cause in api.give(ERRAND, 400)["error"]
        assert api.call("post", "/plans", json={"instruction": "stop"})["intent"] == "stop"
        assert f"cancels job {job['id']}" in api.give("stop")["reason"]
        api.reach(job, "cancelled")
        assert not car.nodes


def test_a_bad_request_is_explained_and_makes_no_job(api):
    assert "did you mean 'acme/0001'" in api.give(ERRAND, 400, vehicle="acme/001")["error"]
    assert "unknown field `vehicel`" in api.give(ERRAND, 400, vehicel=NAME)["error"]
    assert "at least one word" in api.give("?", 400)["error"]
    assert "not understood" in api.call("post", "/jobs", 400, data=b"\xff{")["error"]
    assert (
        "not both"
        in api.call("post", "/plans", 400, json={"instruction": ERRAND, "start": "a", "vehicle": NAME})[
            "error"
        ]
    )
    assert "limit" in api.call("get", "/jobs", 400, query_string={"limit": "all"})["error"]
    assert "no job" in api.call("get", "/jobs/{id}", 404, 10**30)["error"]
    assert api.call("get", "/jobs") == {"jobs": []}


def test_without_vehicles_it_plans_and_takes_no_job(folder, bundle):
    api = Client(app_for(folder, bundle=bundle))
    assert api.call("post", "/plans", json={"instruction": "go to the lab", "start": "e"})["stops"] == ["d"]
    assert "without vehicles" in api.give(ERRAND, 409)["error"]
    assert api.call("get", "/vehicles") == {"vehicles": []}
