"""The page in Chromium: a first day with the real command, and other sites' pages."""

import re

from tests.edgenavi.console.in_browser import opened, running_console, serving_folder
from tests.edgenavi.console.in_process import QUICKLY, TOKEN


def test_a_real_map_is_imported_named_and_corrected_and_the_correction_outlives_the_server(
    browser, real_data, tmp_path
):
    files = ["nav2-graphs/depot_graph.geojson", "nav2-maps/depot.yaml", "nav2-maps/depot.pgm"]
    arguments = ["--data", tmp_path / "depot", *(f"--set={each}" for each in QUICKLY)]
    with running_console(*arguments) as console, opened(browser, console.url) as user:
        user.import_map(*(real_data / "maps" / file for file in files))
        for waypoint, name in [
            ("0", "charger"),
            ("15", "packing"),
            ("28", "loading bay"),
            ("9", "tool rack"),
        ]:
            user.name(waypoint, name)
        user.tab("Ask")
        assert user.ask("go to the loading bay")["stops"] == ["28"]
        user.sees(re.compile(r"Sure.*loading bay", re.S), "#answer")
        user.tab("Teach")
        user.press("Train now")
        user.sees("Last trained")
        user.tab("Ask")
        assert user.ask("go to the parcels for packing")["stops"] != ["24"]
        user.press("Show the right way")
        user.click("24")
        user.press("Save route")
        user.sees("waypoint 24", "#answer")
    with serving_folder(tmp_path / "depot") as url, opened(browser, url) as user:
        plan = user.ask("go to the parcels for packing")
        assert plan["stops"] == ["24"] and plan["sure"]
        user.sees("waypoint 24", "#answer")
        assert user.ask("go to packing")["stops"] == ["15"]


def test_the_page_edits_at_a_host_name_with_an_underscore(browser, folder):
    """Chromium takes every name under `localhost` for the loopback address."""
    with serving_folder(folder) as url, opened(browser, url.replace("127.0.0.1", "a_b.localhost")) as user:
        user.tab("Edit map")
        user.name("f", "the store")
    assert "the store" in (folder / "waypoints" / "office.jsonl").read_text()


def test_the_browser_lets_another_origins_page_neither_read_nor_change_anything(browser, folder):
    """That page is an empty one of the test's own, at the console's other name."""
    with serving_folder(folder) as url, browser.new_context() as context:
        home, other = (
            url.replace("127.0.0.1", host).partition("?")[0] for host in ("127.0.0.1", "localhost")
        )
        for each in (home, other):
            context.request.get(f"{each}?token={TOKEN}")
        page = context.new_page()
        page.route(other, lambda route: route.fulfill(body="<p>", content_type="text/html"))
        page.goto(other)
        fetch = "([url, options]) => fetch(url, options).then((answer) => answer.ok, () => false)"
        assert page.evaluate(fetch, [f"{other}api/site", {}])
        assert not page.evaluate(fetch, [f"{home}api/site", {"credentials": "include"}])
        options = {"method": "POST", "mode": "no-cors", "credentials": "include"}
        page.evaluate(fetch, [f"{home}api/training/start", options])
        assert page.request.get(f"{home}api/status").json()["training"]["phase"] == "idle"
