"""The first release, taken from git history, and today's code, each as a command to run."""

import compileall
import subprocess
from pathlib import Path

import pytest

from tests.release.commands import Command

RELEASE = "16f4fa5"
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    try:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True)
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"this is not a git checkout whose history holds {RELEASE}")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    for package in ("shared", "sim_bridges", "edge_client", "coordinator", "edgenavi"):
        compileall.compile_dir(folder / package, quiet=1)  # once, and not in each of its processes
    return Command(folder)


@pytest.fixture(scope="session")
def today():
    return Command(ROOT)


@pytest.fixture(scope="session")
def houses(release, tmp_path_factory):
    """A data folder as the release wrote it."""
    folder = tmp_path_factory.mktemp("houses")
    program = f"""
from pathlib import Path
from sim_bridges.generated import folder
assert Path(folder.__file__).is_relative_to(Path.cwd()), "the release's imports find other code"
folder.write_houses(Path({str(folder)!r}), houses=2, unseen=1, paths=8, seed=0)
"""
    release.python("-c", program)
    return folder
