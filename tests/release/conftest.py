"""Each release, taken from git history, and today's code, as commands to run."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest

from tests.release.commands import FIRST, RELEASES, Version

ROOT = Path(__file__).parents[2]
PACKAGES = ("shared", "sim_bridges", "edge_client", "coordinator", "edgenavi")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A function that returns the version at a commit."""

    @functools.cache
    def unpack(commit):
        folder, command = tmp_path_factory.mktemp(commit), ["git", "archive", commit, *PACKAGES]
        try:
            archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=True)
        except (FileNotFoundError, subprocess.CalledProcessError):
            pytest.skip(f"this is not a git checkout whose history holds {commit}")
        subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
        # Under PYTHONDONTWRITEBYTECODE each process would compile the source again.
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        return Version(folder, tmp_path_factory.mktemp("logs"))

    return unpack


@pytest.fixture(scope="session", params=RELEASES)
def release(request, released):
    return released(request.param)


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    return Version(ROOT, tmp_path_factory.mktemp("logs"), ["--share-words"])


@pytest.fixture(scope="session")
def houses(released, tmp_path_factory):
    """A data folder as the first release wrote it."""
    folder = tmp_path_factory.mktemp("houses")
    program = f"""
from pathlib import Path
from sim_bridges.generated import folder
assert Path(folder.__file__).is_relative_to(Path.cwd()), "the release's imports find other code"
folder.write_houses(Path({str(folder)!r}), houses=2, unseen=1, paths=8, seed=0)
"""
    subprocess.run([sys.executable, "-c", program], cwd=released(FIRST).source, check=True)
    return folder
