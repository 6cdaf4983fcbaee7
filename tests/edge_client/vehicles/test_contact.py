import pytest

from edge_client.vehicles.messages import VehicleError
from shared.mqtt.connection import Connected, Received
from tests.edge_client.vehicles.bench import ID, Bench


def retain(bench):
    bench.car.report()
    return Received(ID.topic("state"), bench.car.outbox.pop()[1], retained=True)


def test_a_retained_state_alone_does_not_start_a_job():
    bench = Bench(connect=False, period=None)
    bench.car.ignores = {"stateRequest"}
    bench.car.announce()
    bench.event(retain(bench))
    bench.until(lambda: bench.master.contact.is_lost(bench.now))
    with pytest.raises(VehicleError, match="silent: no state comes on uagv/v2/acme/0001/state"):
        bench.send("ab")


def test_the_start_is_where_the_vehicle_is_and_not_where_a_retained_state_had_it():
    bench = Bench(connect=False)
    bench.event(retain(bench))
    bench.car.position["x"] = 8.0
    bench.until(lambda: bench.status.online, seconds=3)
    assert bench.master.locate(bench.site, bench.now).waypoint == "c"


def test_a_state_retained_through_a_broker_restart_does_not_end_the_job():
    bench = Bench()
    before_the_job, bench.car.moving = retain(bench), False
    bench.send("abc")
    for _ in range(30):  # too many for the old one to pass as merely late
        bench.car.report()
    bench.run(0.5)
    bench.event(Connected())
    bench.event(before_the_job)
    bench.car.moving = True
    assert bench.finish().phase == "arrived"


def test_a_state_that_comes_late_does_not_end_the_job():
    bench = Bench()
    bench.car.report()
    late = bench.car.outbox.pop()
    bench.send("abc")
    bench.car.outbox.append(late)
    assert bench.finish().phase == "arrived"


def test_an_offline_vehicle_is_given_up_on_within_seconds():
    bench = Bench(connect=False)
    bench.car.ignores = {"stateRequest"}
    bench.car.announce("OFFLINE")
    bench.until(lambda: bench.master.contact.is_absent(bench.now), seconds=5)
    assert bench.status.hindrance == "the vehicle is offline"


def test_a_vehicle_that_answers_is_online_whatever_its_old_will_says():
    bench = Bench(connect=False)
    bench.find_retained("CONNECTIONBROKEN")
    bench.run(3)
    assert bench.status.online


@pytest.mark.parametrize("period", [1.0, 5.0, 30.0])
def test_a_vehicle_that_reports_by_itself_is_sent_nothing_though_it_repeats_online(period):
    bench = Bench(period=period)
    for _ in range(40):
        bench.car.announce()
        bench.run(15)
        assert bench.status.online
    assert not bench.car.received


@pytest.mark.parametrize(("connection", "most"), [("ONLINE", 9), ("CONNECTIONBROKEN", 1)])
def test_a_vehicle_that_does_not_answer_is_asked_ever_more_seldom(connection, most):
    bench = Bench(connect=False, period=None)
    bench.car.ignores = {"stateRequest"}
    bench.find_retained(connection)
    bench.run(600)
    assert 0 < len(bench.car.received) <= most


def test_a_long_drive_needs_no_requests_for_the_state():
    bench = Bench(period=30.0)
    bench.car.moving = False
    bench.send("abcfed")
    for _ in range(5):
        bench.run(25)
        bench.car.steps = 1
    assert bench.finish().phase == "arrived" and not bench.car.instant_actions()


@pytest.mark.parametrize(
    ("payload", "why"),
    [(b"{", "truncated"), (b"\xff", "malformed"), (b"{}", "orderId"), (b"[" * 100_000, "Expected `object`")],
    ids=["cut", "binary", "empty", "nested"],
)
def test_an_unreadable_state_is_named_and_does_no_harm(payload, why):
    bench = Bench(connect=False)
    bench.event(Received(ID.topic("state"), payload))
    assert "not VDA 5050 2.x" in bench.status.hindrance and why in bench.status.hindrance
    bench.car.announce()
    bench.until(lambda: bench.status.online)


def test_another_major_version_is_named_and_never_answered():
    bench = Bench(connect=False, version="3.0.0")
    bench.car.announce()
    bench.run(10)
    assert "3.0.0" in bench.status.hindrance and not bench.car.received
