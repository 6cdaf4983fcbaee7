"""The queue, with scripted vehicles on Mosquitto."""

import sqlite3
import time
from contextlib import ExitStack, contextmanager

import pytest

from edge_client.vehicles.messages import VehicleError
from edge_client.vehicles.queue import JobQueue
from edge_client.vehicles.store import JobRequest, open_jobs
from shared.errors import InputError, StorageError
from tests.brokers import wait_until
from tests.edge_client.vehicles.on_broker import connected, watch
from tests.edge_client.vehicles.stand_ins import ScriptedVehicle, ShortestRoutes, closed, error, make_site

WEST, EAST = "acme/west", "acme/east"


@pytest.fixture
def planner():
    return ShortestRoutes()


@pytest.fixture
def cars(broker):
    with ExitStack() as stack:
        made = ScriptedVehicle(name=WEST), ScriptedVehicle(name=EAST, x=12.0)
        yield [stack.enter_context(connected(car, broker, period=0.1)) for car in made]


@pytest.fixture
def running(broker, tmp_path, planner):
    @contextmanager
    def run(names=(WEST, EAST), site="site"):
        with open_jobs(tmp_path / "jobs") as store:
            queue = JobQueue(watch(broker, names=names, planner=planner), store, lambda: planner, site)
            with queue.control, queue:
                yield queue

    return run


@pytest.fixture
def queue(running, cars):
    with running() as queue:
        wait_until(lambda: all(queue.control.status(car.name).online for car in cars))
        yield queue


def give(queue, instruction, vehicle=None, **fields):
    return queue.submit(JobRequest(instruction, vehicle, **fields))[0].id


def reach(queue, job, state):
    wait_until(lambda: queue.get(job).state == state or queue.get(job).ended)
    assert queue.get(job).state == state, queue.get(job).reason
    return queue.get(job)


def test_the_nearest_free_vehicle_takes_a_job_and_a_named_one_is_waited_for(queue, cars):
    west, east = cars
    first = give(queue, "cf", wait=True)
    assert reach(queue, first, "waiting").vehicle == EAST
    named, anyones = give(queue, "g", EAST), give(queue, "c")
    assert reach(queue, anyones, "arrived").vehicle == WEST
    assert queue.get(named).state == "queued" and "busy" in queue.get(named).reason
    queue.resume(first)
    assert reach(queue, named, "arrived").plan.route == list("fcg")
    assert (east.passed, west.passed) == (list("gcfcg"), list("abc"))
    assert [job.id for job in queue.listed(2)] == [anyones, named]


def test_a_job_that_the_nearest_vehicle_refuses_goes_to_another_and_fails_once_all_have_refused(queue, cars):
    west, east = cars
    west.refusal = lambda order: error("orderError", orderId=order["orderId"])
    job = reach(queue, give(queue, "b"), "arrived")
    assert (job.vehicle, west.passed, east.passed) == (EAST, [], list("gcb"))
    assert any("refused the order" in event.text for event in job.events)
    assert "refused" in reach(queue, give(queue, "d", WEST), "failed").reason
    east.refusal = west.refusal
    assert "refused" in reach(queue, give(queue, "d"), "failed").reason
    assert (len(west.orders()), len(east.orders())) == (3, 2)


def test_a_job_that_fails_after_a_stop_goes_to_no_other_vehicle(queue, cars):
    west, east = cars
    job = reach(queue, give(queue, "bd", wait=True), "waiting").id
    west.refusal = lambda order: error("orderError", orderId=order["orderId"])
    queue.resume(job)
    assert reach(queue, job, "failed").vehicle == WEST and not east.orders()


def test_a_queued_job_is_planned_from_where_its_vehicle_then_stands_but_keeps_confirmed_stops(queue, cars):
    first = give(queue, "bc", WEST, wait=True)
    reach(queue, first, "waiting")
    assert queue.preview("f<", WEST)[0].stops == list("fc")
    fresh, confirmed = give(queue, "<", WEST), give(queue, "<", WEST, stops=("c",))
    queue.cancel(first)
    assert reach(queue, fresh, "arrived").plan.stops == ["b"]
    assert reach(queue, confirmed, "arrived").plan.route == list("bc")


def test_an_unsure_job_moves_nothing_until_a_reading_is_confirmed(queue, cars):
    job, remark = give(queue, "d or e", WEST), give(queue, "hello")
    reach(queue, give(queue, "c", EAST), "arrived")
    assert queue.get(job).state == "unconfirmed" and not cars[0].orders()
    assert queue.get(remark).state == "failed" and "no movement" in queue.get(remark).reason
    with pytest.raises(InputError, match="readings 0 to 1"):
        queue.confirm(job, reading=2)
    queue.confirm(job, reading=1)
    assert reach(queue, job, "arrived").progress.visited == ("e",)
    assert queue.confirm(job, ["e"]).state == queue.confirm(job, reading=1).state == "arrived"
    with pytest.raises(VehicleError, match="needs no confirmation"):
        queue.confirm(job, ["d"])


def test_stop_cancels_the_job_and_the_next_one_does_not_start_unasked(queue, cars):
    cars[0].moving = False
    first, second = give(queue, "c", WEST), give(queue, "d", WEST)
    wait_until(cars[0].orders)
    assert f"cancels job {first}" in queue.get(give(queue, "stop", WEST)).reason
    reach(queue, first, "cancelled")
    reach(queue, give(queue, "c", EAST), "arrived")
    assert queue.get(second).state == "unconfirmed" and len(cars[0].orders()) == 1
    cars[0].moving = True
    queue.confirm(second)
    reach(queue, second, "arrived")


def test_a_job_that_no_open_lane_serves_stays_queued_without_holding_up_others(queue, cars, planner):
    first = give(queue, "ba", WEST, wait=True)
    cut_off, behind = give(queue, "g", WEST), give(queue, "d", WEST)
    reach(queue, first, "waiting")
    planner.site = closed(make_site(), "cg")
    queue.resume(first)
    reach(queue, behind, "arrived")
    wait_until(lambda: "cannot be reached" in queue.get(cut_off).reason)
    planner.site = make_site()
    reach(queue, cut_off, "arrived")


def test_a_restart_picks_each_job_up_where_it_is_and_a_key_holds_across_it(running, cars):
    west, east = cars
    east.moving = False
    with running() as queue:
        jobs = give(queue, "bc", WEST, wait=True, key="k"), give(queue, "e", EAST), give(queue, "a", WEST)
        reach(queue, jobs[0], "waiting")
        wait_until(east.orders)
    east.moving = True
    with running() as queue:
        assert give(queue, "bc", WEST, wait=True, key="k") == jobs[0]
        with pytest.raises(VehicleError, match="something else"):
            give(queue, "d", key="k")
        wait_until(lambda: queue.control.status(WEST).online)
        queue.resume(jobs[0])
        for job in jobs:
            reach(queue, job, "arrived")
    assert west.passed == list("abcba") and len(west.orders()) == 3 and len(east.orders()) == 1


def test_after_a_long_break_nothing_starts_until_someone_asks(running, cars, tmp_path):
    west, _ = cars
    west.moving = False
    with running() as queue:
        begun, queued = give(queue, "bc", WEST), give(queue, "d", WEST)
        wait_until(west.orders)
    with open_jobs(tmp_path / "jobs") as store:
        store.put_heartbeat(time.time() - 8 * 3600)
    west.moving = True
    with running() as queue:
        assert reach(queue, begun, "waiting").progress.waits_for_person
        assert queue.get(queued).state == "unconfirmed" and west.passed == list("ab")


def test_a_job_is_taken_while_its_vehicle_is_off_and_kept_while_that_is_not_served(running, broker):
    with running() as queue:
        job = give(queue, "c", EAST)
        assert queue.get(job).state == "queued"
    with running([WEST]) as queue:
        assert "not among those that are served" in queue.get(job).reason
    with pytest.raises(InputError, match="unfinished jobs of another site, site"), running(site="annex"):
        pass
    with running() as queue, connected(ScriptedVehicle(name=EAST, x=12.0), broker):
        assert reach(queue, job, "arrived").plan.route == list("gc")


def test_no_order_goes_that_could_not_be_stored(queue, cars, monkeypatch):
    job = give(queue, "bc", WEST, wait=True)
    reach(queue, job, "waiting")
    with monkeypatch.context() as patch:
        patch.setattr(queue._store, "_connection", sqlite3.connect("file::memory:?mode=ro", uri=True))
        queue.resume(job)
    assert "jobs.sqlite" in reach(queue, job, "failed").reason and len(cars[0].orders()) == 1


def test_a_second_console_a_damaged_file_and_a_newer_one_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("shared.storage.time.sleep", lambda seconds: None)
    with open_jobs(tmp_path), pytest.raises(StorageError, match="in use"), open_jobs(tmp_path):
        pass
    sqlite3.connect(tmp_path / "jobs.sqlite").execute("PRAGMA user_version = 99").connection.close()
    with pytest.raises(StorageError, match="format version 99"), open_jobs(tmp_path):
        pass
    (tmp_path / "jobs.sqlite").write_bytes(b"not what it was" * 99)
    with pytest.raises(StorageError, match=r"jobs.sqlite: is damaged"), open_jobs(tmp_path):
        pass
