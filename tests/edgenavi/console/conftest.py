import os
import shutil
from contextlib import ExitStack

import pytest

from tests.edge_client.agents.planner.brief_training import train_briefly
from tests.edgenavi.console.in_browser import opened, serving_folder
from tests.edgenavi.console.in_process import Tab, app_for
from tests.sites import (
    WAYPOINTS,
    write_lines,
)

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def folder(tmp_path):
    write_lines(tmp_path / "site" / "waypoints" / "office.jsonl", WAYPOINTS)
    return tmp_path / "site"


@pytest.fixture
def tab(folder):
    return Tab(app_for(folder))


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """Tests leave it unchanged."""
    folder = tmp_path_factory.mktemp("trained")
    write_lines(folder / "waypoints" / "office.jsonl", WAYPOINTS)
    return train_briefly(folder)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH, and CHROMIUM does not name it")
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=QUIET) as it,
    ):
        yield it


@pytest.fixture
def visit(browser, folder):
    """Opens the page of a console on `folder`, which runs in this process. Each call is another tab."""
    with ExitStack() as stack:
        url = stack.enter_context(serving_folder(folder))
        yield lambda *size, **options: stack.enter_context(opened(browser, url, *size, **options))
