"""Real processes in which `dp_accounting` cannot be imported, as in an install without the extra."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.edgenavi.experiments.simulation.tiny import TINY

SAMPLES = Path(__file__).parents[2] / "samples"
ADVICE = 'pip install ".[privacy]"'


@pytest.fixture(autouse=True)
def _hide_dp_accounting(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("hidden")
    (folder / "sitecustomize.py").write_text("import sys\nsys.modules['dp_accounting'] = None\n")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)


def test_a_secure_run_without_noise_trains_and_gives_its_status_and_report(cli, small_houses, tmp_path):
    pytest.importorskip("torch")
    cli("simulate", "--data", small_houses, "--out", tmp_path, "--rounds", 1, "--secure", *TINY)
    status = json.loads(cli("coordinator", "status", tmp_path, "--json").stdout)
    assert (status["round"], status["epsilon"]) == (1, None)
    cli("report", tmp_path, "--out", tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size


def test_a_robot_with_a_budget_releases_no_update_and_is_told_what_to_install(tmp_path):
    state = shutil.copytree(SAMPLES / "privacy-v1", tmp_path / "state")
    before = (state / "privacy.json").read_bytes()
    program = """
import pathlib, sys
from edge_client.federation.store import Safeguards
from shared.settings.choices import changed
from shared.settings.schema import Settings
Safeguards(pathlib.Path(sys.argv[1])).charge(changed(Settings(), {"privacy.noise": 1000}), "0" * 64)
"""
    done = subprocess.run([sys.executable, "-c", program, state], capture_output=True, text=True)
    assert "MissingError" in done.stderr and ADVICE in done.stderr
    assert (state / "privacy.json").read_bytes() == before
