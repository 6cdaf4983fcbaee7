"""Vehicles in Chromium, on a real broker: the page tells the truth, and nothing moves unasked."""

import re
import signal
import time
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from edge_client.vehicles import control
from edge_client.vehicles.contact import Timing
from shared.site import edits
from tests.brokers import wait_until
from tests.edge_client.vehicles.on_broker import connected
from tests.edge_client.vehicles.stand_ins import ScriptedVehicle, error
from tests.edgenavi.console.in_browser import LAPTOP, TABLET, opened, running_console, serving_folder
from tests.sites import edit_site
from tests.virtual_vehicle.process import VirtualVehicle

ERRAND = "go to the printer, then to the lab"

# Whether the map has the colour of a job's route at a place, which is in metres.
IS_PURPLE_AT = """async (place) => {
    const { toScreen } = await import("/static/map/camera.js");
    const { x, y } = toScreen(place);
    const canvas = document.getElementById("overlay").getContext("2d");
    const [red, green, blue] = canvas.getImageData(x, y, 1, 1).data;
    return `${red} ${green} ${blue}` === "131 52 201";
}"""


@pytest.fixture
def car(broker):
    with connected(ScriptedVehicle(), broker) as it:
        yield it


@pytest.fixture
def watch(browser, folder, broker):
    """Opens the page of a console with these vehicles, once they are ready."""

    def open_page(*cars, size=LAPTOP, **options):
        url = stack.enter_context(serving_folder(folder, broker, [each.name for each in cars], **options))
        user = stack.enter_context(opened(browser, url, *size))
        expect(user.page.get_by_text("The vehicle is ready")).to_have_count(len(cars))
        return user

    with ExitStack() as stack:
        yield open_page


@pytest.fixture
def let_pass(monkeypatch):
    """Puts the console's clock forward by so many seconds, so that no test waits out an outage."""
    leaps = []
    monkeypatch.setattr(control, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + sum(leaps)))
    return leaps.append


def send(user, instruction, verb="Send", wait=False):
    user.ask(instruction)
    user.press("Send the vehicle…")
    if wait:
        user.page.get_by_label("Wait for me at each stop").check()
    user.press(verb)
    expect(user.page.locator("#answer")).to_be_empty()


def says(user, text):
    user.sees(re.compile(text, re.S), "#vehicles")


def emergency_stop(car, kind):
    car.fields["safetyState"] = {"eStop": kind, "fieldViolation": False}


def test_a_job_goes_round_a_closed_lane_and_is_drawn_as_it_was_sent(watch, car, folder):
    user = watch(car)
    send(user, "go to the lab, then to the printer", wait=True)
    says(user, "Waiting at the lab")
    assert car.passed == list("abcd")
    [planned] = user.page.request.get(f"{user.page.url}api/v1/jobs").json()["jobs"]
    shut, way_round = ("cb", "cfe") if "b" in planned["plan"]["route"][4:] else ("cf", "cbe")
    user.tab("Edit map")
    user.click(*shut)
    user.press("Close this lane")
    says(user, "The route has changed, since .*the kitchen.* is closed")
    car.moving = False
    user.press("Go on")
    says(user, "Driving to the printer")
    wait_until(lambda: len(car.accepted) == 2)

    user.click("e")
    user.press("Move")
    user.click_at(1.5, -3)
    says(user, "the printer.* was moved by 2.5 m")
    user.look("moved")
    sent_to = {"x": 4.8, "y": -3} if "f" in way_round else {"x": 4, "y": -2.2}
    wait_until(lambda: user.page.evaluate(IS_PURPLE_AT, sent_to))
    assert not user.page.evaluate(IS_PURPLE_AT, {"x": 2.3, "y": -3})
    edit_site(folder, edits.remove_waypoint, way_round[1])
    says(user, "was deleted")
    car.moving = True
    says(user, "Stopped where the printer used to be")
    assert car.passed == list("abcd" + way_round)
    user.tab("Jobs")
    user.press(re.compile("^go to the lab"))
    user.sees("The route changes", "#jobs")
    user.look("history")


def test_a_job_waits_while_no_lane_leads_on_and_a_vehicle_that_does_not_answer_is_not_let_go(watch, car):
    user = watch(car)
    send(user, ERRAND, wait=True)
    says(user, "Waiting at the printer")
    car.in_touch = False
    user.press("Go on")
    says(user, "“Go on” was refused.*does not answer")
    car.in_touch = True
    user.tab("Edit map")
    user.click("c", "d")
    user.press("Close this lane")
    user.sees("Reopen this lane")
    says(user, "Waiting at the printer.*“Go on” was refused")
    user.press("Go on")
    says(user, "Waiting for a way to open.*no open lanes lead to 'the lab'")
    user.look("no-way")
    user.press("Done")
    user.waits_for_a_poll()
    assert not any(user.page.evaluate(IS_PURPLE_AT, {"x": 8.5 + n / 20, "y": 0}) for n in range(20))
    user.click("c", "d")
    assert len(car.orders()) == 1
    user.press("Reopen this lane")
    says(user, "Arrived at the lab")


def test_go_on_is_refused_with_the_reason_and_a_cancel_outlasts_an_outage(watch, car, broker, let_pass):
    user = watch(car, size=TABLET, timeout=Timing().timeout)
    send(user, ERRAND, wait=True)
    says(user, "Waiting at the printer")
    emergency_stop(car, "MANUAL")
    says(user, "emergency stop")
    user.press("Go on")
    says(user, "“Go on” was refused.*emergency stop")
    user.look("tablet-refused")
    emergency_stop(car, "NONE")
    user.sees_no("emergency")

    broker.kill()
    says(user, "broker")
    user.press("Go on")
    says(user, "“Go on” was refused.*broker")
    user.look("tablet-outage")
    let_pass(15)
    broker.start()
    user.sees_no("broker")
    says(user, "Waiting at the printer")
    assert len(car.orders()) == 1

    car.moving = False
    user.press("Go on")
    wait_until(lambda: len(car.accepted) == 2)
    user.tab("Edit map")
    user.name("f", "the store")
    notice, status = (user.page.locator(part).bounding_box() for part in (".notice", "#vehicles"))
    assert notice["y"] + notice["height"] < status["y"]
    user.press("Done")
    user.press("Import a newer map…")
    broker.kill()
    says(user, "Out of touch on its way to the lab")
    user.press("Cancel job")
    says(user, "Cancelling.*once the vehicle is heard")
    assert user.page.locator("#vehicles").inner_text().count("broker") == 1
    user.look("tablet-cancelling")
    let_pass(36)
    user.waits_for_a_poll()
    says(user, "Cancelling")
    assert not car.cancels()
    broker.start()
    says(user, "is ready.*Cancelled")
    assert car.cancels() and not car.nodes and car.passed == list("abe")


def test_an_answer_follows_the_vehicle_and_jobs_wait_in_a_queue_for_several(watch, car, broker):
    with connected(ScriptedVehicle(x=12, name="acme/0002"), broker) as other:
        user = watch(car, other)
        car.moving = other.moving = False
        user.page.get_by_label("Which vehicle").select_option(car.name)
        send(user, "go to the kitchen")
        says(user, "Driving to the kitchen")
        assert user.ask("go to the printer")["route"][0] == "c"
        user.sees("For acme/0001, after its present job, from the kitchen", "#answer")
        user.press("Cancel job")
        user.sees("For acme/0001, from the dock", "#answer")
        user.press("Send the vehicle…")
        user.press("Send")
        says(user, "Driving to the printer")

        send(user, "go to the dock", "Queue")
        user.page.get_by_label("Which vehicle").select_option("")
        send(user, "go to the kitchen")
        says(user, "acme/0002.*Driving to the kitchen")
        unsure = {"instruction": "go to the lab, then to the canteen"}
        user.page.request.post(f"{user.page.url}api/v1/jobs", data=unsure)
        user.tab("Jobs")
        user.sees(
            re.compile("To confirm.*canteen.*Under way.*Queue.*go to the dock.*History.*Cancelled", re.S)
        )
        user.look("queue")
        user.press("Send it to the lab…")
        user.press("Queue")
        user.sees_no("To confirm")
        car.moving = other.moving = True
        says(user, "acme/0001.*Arrived at the dock.*acme/0002.*Arrived at the lab")
        assert (car.passed, other.passed) == (list("abeba"), list("dcd"))

        car.refusal = other.refusal = lambda order: error("orderError", orderId=order["orderId"])
        user.tab("Ask")
        send(user, "go to the kitchen")
        says(user, "Failed.*refused the order")
        user.look("failed")


def test_a_dropped_link_loses_no_cancel_and_no_typed_name_and_leaves_no_old_notice(watch, car):
    user, car.moving = watch(car), False
    send(user, "go to the lab")
    says(user, "Driving to the lab")
    wait_until(lambda: car.accepted)
    user.tab("Edit map")
    user.click("f")
    user.page.context.set_offline(True)
    user.sees("lost touch", "#offline")
    user.sees_no("Driving")
    user.page.get_by_label("New name").fill("the store")
    user.press("Add name")
    user.sees("does not answer", "#notices")
    user.press("Cancel job")
    says(user, "The cancel has not reached the console")
    assert not car.cancels()
    user.page.context.set_offline(False)
    says(user, "is ready.*Cancelled")
    user.sees_no("does not answer")
    user.press("Add name")
    user.sees("the store", "#selected")
    assert car.cancels() and car.passed == ["a"]


def test_the_page_says_that_the_console_hangs_and_finds_the_job_again_after_its_terminal_is_closed(
    browser, folder, broker, car
):
    arguments = "--data", folder, "--broker", broker.url, "--vehicle", car.name, "--timeout", 300
    with running_console(*arguments) as first, opened(browser, first.url) as user:
        says(user, "is ready")
        car.moving = False
        send(user, ERRAND, wait=True)
        says(user, "Driving to the printer")
        wait_until(lambda: car.accepted)
        first.send_signal(signal.SIGHUP)
        first.wait()
        user.sees("lost touch", "#offline")
        car.moving = True
        wait_until(lambda: car.passed == list("abe"))

        with running_console(*arguments, port=urlsplit(first.url).port) as second:
            user.page.get_by_label("The console has a new token").fill(second.url)
            user.look("token")
            user.press("Connect")
            says(user, "Waiting at the printer")
            user.tab("Jobs")
            user.sees(ERRAND, "#jobs")

            # The request to go on reaches the stopped process, which reads it only when it is too late.
            second.send_signal(signal.SIGSTOP)
            try:
                user.press("Go on")
                says(user, "Not known.*lost touch")
                user.sees_no("Waiting")
                with user.page.expect_event("requestfailed", lambda request: request.url.endswith("/cancel")):
                    user.page.route("**/cancel", lambda route: route.abort())
                    user.press("Cancel job")
                says(user, "The cancel has not reached the console")
                user.look("hanging")
                user.page.wait_for_event("requestfailed", lambda request: request.url.endswith("/status"))
            finally:
                second.send_signal(signal.SIGCONT)
            says(user, "Cancelling.*The cancel has not reached the console")
            user.page.unroute("**/cancel")
            says(user, "is ready.*Cancelled")
            user.sees_no("lost touch")
            assert len(car.orders()) == 1


def test_the_virtual_vehicle_does_an_errand_after_a_confirmation_and_stops_on_a_cancel(watch, broker):
    with VirtualVehicle(broker.url, speed=8) as car:
        user = watch(car)
        user.ask("go to the lab")
        user.press("Send the vehicle…")
        user.look("send")
        user.press("Not now")
        send(user, "go to the printer, then to the kitchen", wait=True)
        says(user, "Waiting at the printer")
        user.look("waiting")
        user.press("Go on")
        says(user, "Arrived at the kitchen")
        wait_until(lambda: car.state["lastNodeId"] == "c" and not car.state["nodeStates"])
        assert "d" not in car.nodes_passed

        send(user, "go to the lab and then to the dock", wait=True)
        says(user, "Waiting at the lab")
        user.ask("stop")
        user.press("Stop the vehicle")
        says(user, "is ready.*Cancelled")
        wait_until(lambda: car.state["lastNodeId"] == "d" and not car.state["nodeStates"])
        assert not car.state["errors"]


def test_a_job_can_be_cancelled_while_the_map_cannot_be_read(watch, car, folder):
    user = watch(car)
    send(user, ERRAND, wait=True)
    says(user, "Waiting at the printer")
    (folder / "waypoints" / "office.jsonl").write_text('{"id": ')
    user.sees(re.compile("needs mending.*office.jsonl", re.S), "#problems")
    user.press("Cancel job")
    says(user, "Cancelled")
