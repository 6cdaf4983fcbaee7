import gc
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from edge_client.agents.planner.reader.encoder import fetch_encoder
from edgenavi.cli.output import LOGGED_PACKAGES

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

LONG = (
    "tests/release/",
    "tests/edgenavi/experiments/comparison/",
    "tests/edgenavi/experiments/simulation/",
    "tests/federation/",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported here lives to the end, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Long files go first, so that no core idles at the end."""
    items.sort(key=lambda item: not item.nodeid.startswith(LONG))


@pytest.fixture(scope="session", autouse=True)
def text_encoder():
    """The planner's, from the model hub unless this machine has it."""
    fetch_encoder()


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds r2r/, formats/ and reference/."""
    folder = os.environ.get("EDGENAVI_DATA")
    if not folder or not Path(folder, "r2r").is_dir():
        pytest.skip("EDGENAVI_DATA does not name a folder of Matterport3D-derived data")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def cli():
    """Runs the real command, and checks its exit code and that it printed no traceback."""

    def run(*arguments, code=0, **options):
        command = [sys.executable, "-m", "edgenavi", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture
def broker(tmp_path):
    from tests.brokers import Mosquitto

    with Mosquitto(tmp_path) as mosquitto:
        yield mosquitto


@pytest.fixture(scope="session")
def small_houses(tmp_path_factory):
    """A data folder of three generated houses to train in, and one unseen. Tests leave it unchanged."""
    from sim_bridges.generated.folder import write_houses

    folder = tmp_path_factory.mktemp("houses")
    write_houses(folder, houses=3, unseen=1, paths=8, seed=0)
    return folder


@pytest.fixture(autouse=True)
def _loggers_as_they_were():
    """A command run in this process points our loggers at a stream that closes with its test."""
    yield
    for package in LOGGED_PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [], True
        logger.setLevel(logging.NOTSET)
