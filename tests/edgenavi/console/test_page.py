"""The page in Chromium, served by the real command."""

import re

import pytest
from playwright.sync_api import expect

from sim_bridges.data.folder import DataFolder
from tests.brokers import Mosquitto, wait_until
from tests.edgenavi.console.in_browser import opened, running_console
from tests.edgenavi.console.in_process import QUICKLY
from tests.sites import (
    WAYPOINTS,
    read_lines,
    write_lines,
)
from tests.virtual_vehicle.process import VirtualVehicle

MARKUP = '<img src=x onerror="document.title=1">'


def test_a_real_map_is_imported_named_and_corrected_and_the_correction_outlives_the_server(
    browser, real_data, tmp_path
):
    files = ["nav2-graphs/depot_graph.geojson", "nav2-maps/depot.yaml", "nav2-maps/depot.pgm"]
    arguments = ["--data", tmp_path / "depot", *(f"--set={each}" for each in QUICKLY)]
    with running_console(*arguments) as url, opened(browser, url) as user:
        user.import_map(*(real_data / "maps" / file for file in files))
        for waypoint, name in [
            ("0", "charger"),
            ("15", "packing"),
            ("28", "loading bay"),
            ("9", "tool rack"),
        ]:
            user.name(waypoint, name)
        user.tab("Ask")
        user.press("Train now")
        expect(user.page.locator("#ask-button")).to_be_enabled()
        assert user.ask("go to the loading bay")["stops"] == ["28"]
        user.sees(re.compile(r"Sure.*loading bay", re.S), "#answer")
        assert user.ask("go to the parcels for packing")["stops"] != ["24"]
        user.press("Show the right way")
        user.click("24")
        user.press("Save route")
        user.sees("waypoint 24", "#answer")
    with running_console(*arguments) as url, opened(browser, url) as user:
        plan = user.ask("go to the parcels for packing")
        assert plan["stops"] == ["24"] and plan["sure"]
        user.sees("waypoint 24", "#answer")
        assert user.ask("go to packing")["stops"] == ["15"]


def test_the_map_is_edited_with_a_pointer_and_a_change_from_elsewhere_is_never_overwritten(browser, folder):
    file = folder / "waypoints" / "office.jsonl"
    with running_console("--data", folder) as url, opened(browser, url, 820, 1100, has_touch=True) as user:
        user.tab("Edit map")
        user.name("f", MARKUP)
        assert user.page.locator("main img").count() == 0
        user.press("Add a waypoint")
        user.page.touchscreen.tap(user.pixel("d")[0], user.pixel("f")[1])
        user.sees("waypoint p1", "#selected")
        user.press("Link")
        user.page.get_by_label("Find a place", exact=True).fill("LAB")
        user.page.keyboard.press("Enter")
        user.press("Only towards the lab")
        user.click("b", "c")
        user.press("Close this lane")
        user.sees("Closed lane", "#selected")
        graph = DataFolder(folder).graph("office")
        assert graph.shortest_path("a", "c") == list("abefc") and graph.names[5] == (MARKUP,)
        assert graph.positions[-1] == pytest.approx([12, -3, 0], abs=0.1)
        assert graph.linked("p1", "d") and not graph.linked("d", "p1")
        user.press(re.compile("Undo"))
        user.sees("Close this lane")

        def drag_e(meanwhile):
            user.page.mouse.move(*user.pixel("e"))
            user.page.mouse.down()
            user.page.mouse.move(user.pixel("a")[0], user.pixel("e")[1], steps=3)
            meanwhile()
            user.page.mouse.up()

        user.click("e")
        drag_e(lambda: file.write_text(file.read_text().replace("the printer", "the copier")))
        user.sees("Someone changed this site meanwhile")
        user.sees("the copier", "#selected")
        assert read_lines(file)[4]["position"] == [4, -3]
        drag_e(lambda: None)
        wait_until(lambda: read_lines(file)[4]["position"] == pytest.approx([0, -3], abs=0.1))


def test_the_browser_lets_another_origins_page_neither_read_nor_change_anything(browser, folder):
    """That page is an empty one of the test's own, at the console's other name."""
    with running_console("--data", folder) as url, browser.new_context() as context:
        page, other = context.new_page(), url.replace("127.0.0.1", "localhost")
        page.route(other, lambda route: route.fulfill(body="<p>", content_type="text/html"))
        page.goto(other)
        fetch = "([url, options]) => fetch(url, options).then((answer) => answer.ok, () => false)"
        assert page.evaluate(fetch, [f"{other}api/site", {}])
        assert not page.evaluate(fetch, [f"{url}api/site", {}])
        page.evaluate(fetch, [f"{url}api/training/start", {"method": "POST", "mode": "no-cors"}])
        assert page.request.get(f"{url}api/status").json()["training"]["phase"] == "idle"


def test_it_asks_which_was_meant_and_what_is_taught_can_be_edited_and_deleted(browser, folder, bundle):
    twins = [each | {"names": ["the printer"]} if each["id"] == "d" else each for each in WAYPOINTS]
    write_lines(folder / "waypoints" / "office.jsonl", twins)
    with running_console("--data", folder, "--bundle", bundle) as url, opened(browser, url) as user:
        user.ask("nobody is allowed in the kitchen")
        user.sees("The robot would not move")
        user.ask("go to the canteen")
        user.sees("It can only guess")
        user.ask("go to the printer")
        user.sees("Which did you mean?")
        user.press(re.compile(r"the printer.*12 m"))
        user.press("That\N{RIGHT SINGLE QUOTATION MARK}s right")
        user.sees("Here is the route")
        user.tab("Teach")
        user.press(re.compile("go to the printer"))
        user.press("Edit")
        user.page.get_by_label("When someone says").fill(f"print {MARKUP} and come back")
        user.click("a")
        user.press("Save route")
        user.sees(MARKUP, "#demonstrations")
        [taught] = read_lines(folder / "train.jsonl")
        assert (taught["path"], taught["stops"]) == (list("abcdcba"), ["d", "a"])
        user.press(re.compile("come back"))
        user.press("Delete")
        user.sees("None yet")
        assert not DataFolder(folder).demonstrations()


def test_a_virtual_vehicle_does_an_errand_after_a_confirmation_and_stops_on_a_cancel(
    browser, folder, bundle, tmp_path
):
    with (
        Mosquitto(tmp_path) as broker,
        VirtualVehicle(broker.url, speed=8) as car,
        running_console(
            "--data", folder, "--bundle", bundle, "--broker", broker.url, "--vehicle", car.name
        ) as url,
        opened(browser, url) as user,
    ):

        def send(instruction):
            user.ask(instruction)
            user.press("Send the vehicle…")
            user.page.get_by_label("Wait for me at each stop").check()
            user.press("Send")

        user.sees("The vehicle is ready")
        user.ask("go to the lab")
        user.press("Send the vehicle…")
        user.press("Not now")
        send("take the post from the printer to the kitchen")
        user.sees("Waiting at the printer")
        user.press("Go on")
        user.sees("Arrived at the kitchen")
        wait_until(lambda: car.state["lastNodeId"] == "c" and not car.state["nodeStates"])
        assert len({state["orderId"] for state in car.states} - {""}) == 1 and "d" not in car.nodes_passed

        send("go to the lab and then to the dock")
        user.sees("Waiting at the lab")
        user.press("Cancel job")
        user.sees("The job was cancelled")
        wait_until(lambda: car.state["lastNodeId"] == "d" and not car.state["nodeStates"])
        assert not any(state["errors"] for state in car.states)
