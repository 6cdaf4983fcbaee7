"""The console, as the real command or in this process, and its page in a real browser."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

from playwright.sync_api import expect

from edge_client.vehicles.contact import Timing
from edge_client.vehicles.control import MasterControl
from edge_client.vehicles.master import Vehicle
from edge_client.vehicles.messages import VehicleId
from edge_client.vehicles.queue import JobQueue
from edge_client.vehicles.store import open_jobs
from edgenavi.console.app import create_app
from edgenavi.console.editing import Editor
from edgenavi.console.planning import Planning
from edgenavi.console.server import Listening, serving
from edgenavi.console.training import Training
from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials
from sim_bridges.data.folder import DataFolder
from tests.edgenavi.console.in_process import TOKEN

SECONDS = int(os.environ.get("PAGE_SECONDS", 120))
LAPTOP, TABLET = (1366, 768), (820, 1100)

_PIXEL_OF = """async (ids) => {
    const { state } = await import("/static/state.js");
    const { toScreen } = await import("/static/map/camera.js");
    for (const _ of "two") await new Promise(requestAnimationFrame);
    const pixels = ids.map((id) => toScreen(state.site.byId.get(id) ?? id));
    const corner = document.getElementById("view").getBoundingClientRect();
    return ["x", "y"].map((axis) => corner[axis] + pixels.reduce((sum, p) => sum + p[axis], 0) / ids.length);
}"""

expect.set_options(timeout=1000 * SECONDS)


@contextmanager
def running_console(*arguments, port=0):
    """Yields the process, with its `url`. It must end cleanly when told to."""
    command = [sys.executable, "-m", "edgenavi", "console", "--json", *map(str, ("--port", port, *arguments))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = json.loads(process.stdout.readline())["url"]
            yield process
        finally:
            process.terminate()
    assert process.returncode == 0


@contextmanager
def serving_folder(folder, broker=None, vehicles=(), timeout=300):
    """Yields the address of a console in this process. The default timeout ends no job in a slow test."""
    editor = Editor(DataFolder(folder, may_be_new=True))
    planning, jobs = Planning(editor, folder / "bundle"), None
    with ExitStack() as stack:
        if broker:
            control = MasterControl(
                Address.parse(broker.url),
                Credentials(),
                [Vehicle(VehicleId.parse(name), None) for name in vehicles],
                lambda: editor.store.read_map(editor.required_name()),
                {},
                Timing(timeout),
            )
            store = stack.enter_context(open_jobs(folder / "jobs"))
            stack.enter_context(control)
            jobs = stack.enter_context(
                JobQueue(control, store, planning.policy, editor.name, planning.last_policy)
            )
        app = create_app(editor, planning, Training(), TOKEN, jobs)
        yield stack.enter_context(serving(app, Listening("127.0.0.1", 0, TOKEN)))


@contextmanager
def opened(browser, url, width=1366, height=768, **options):
    """No script may fail, break the page's security policy, or ask another server for anything."""
    context = browser.new_context(viewport={"width": width, "height": height}, **options)
    page, faults = context.new_page(), []
    page.set_default_timeout(1000 * SECONDS)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(url.partition("?")[0]) or faults.append(request.url)
    )
    try:
        page.goto(url)
        yield User(page)
    finally:
        context.close()
        assert not faults


class User:
    def __init__(self, page):
        self.page = page

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=isinstance(name, str)).click()

    def press_twice(self, name, effect):
        """A double click, whose second half comes once the page shows the effect of the first."""
        self.page.get_by_role("button", name=name, exact=isinstance(name, str)).hover()
        for count in (1, 2):
            self.page.mouse.down(click_count=count)
            self.page.mouse.up(click_count=count)
            self.sees(effect)

    def waits_for_a_poll(self):
        with self.page.expect_response("**/api/status"):
            pass

    def sees_no(self, text, within="body"):
        expect(self.page.locator(within)).not_to_contain_text(text, use_inner_text=True)

    def sees(self, text, within="body"):
        expect(self.page.locator(within)).to_contain_text(text, use_inner_text=True)

    def pixel(self, *waypoints):
        """Of a waypoint, or of the middle of the lane between two."""
        return self.page.evaluate(_PIXEL_OF, list(waypoints))

    def click(self, *waypoints):
        self.page.mouse.click(*self.pixel(*waypoints))

    def click_at(self, x, y):
        self.click({"x": x, "y": y})

    def import_map(self, *files):
        self.page.get_by_label("Map files").set_input_files(files)
        self.press("Import")
        self.sees("waypoints", "header")

    def name(self, waypoint, name):
        self.click(waypoint)
        self.page.get_by_label("New name").fill(name)
        self.press("Add name")
        self.sees(name, "#selected")

    def tab(self, name):
        self.page.get_by_role("navigation").get_by_role("button", name=name).click()

    def look(self, name):
        if folder := os.environ.get("PAGE_PICTURES"):
            self.page.wait_for_timeout(500)
            self.page.screenshot(path=f"{folder}/{name}.png")

    def ask(self, instruction):
        self.page.get_by_label("What should the robot do?").fill(instruction)
        with self.page.expect_response(
            lambda it: f'"{instruction}"' in (it.request.post_data or "")
        ) as response:
            self.page.locator("#ask-button").click()
        self.has_answered()
        return response.value.json()

    def has_answered(self):
        expect(self.page.locator("#ask-form")).to_have_attribute("aria-busy", "false")
