import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
import tomli
import typer
from packaging.requirements import Requirement
from packaging.version import Version

from edgenavi.cli.main import app

ROOT = Path(__file__).parents[2]
PACKAGES = ("shared", "sim_bridges", "edge_client", "coordinator", "edgenavi")


def commands(group, path=()):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)


def test_the_wheel_holds_every_file_of_the_packages_and_needs_no_torch(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        names = set(wheel.namelist())
        about = wheel.read(next(name for name in names if name.endswith("/METADATA"))).decode()
    files = {p for name in PACKAGES for p in (ROOT / name).rglob("*") if p.is_file() and p.suffix != ".pyc"}
    assert {name for name in names if ".dist-info" not in name} == {str(p.relative_to(ROOT)) for p in files}
    assert {f"{name}/py.typed" for name in PACKAGES} <= names and "License-Expression: MIT" in about
    assert all("extra ==" in line for line in about.splitlines() if line.startswith("Requires-Dist: torch"))


def test_a_plain_install_gets_no_major_version_that_only_an_extra_keeps_from_these_tests():
    lines = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ours = {each.name: each for each in map(Requirement, lines)}

    def capped_by(requirements):
        return {
            each.name
            for each in map(Requirement, requirements)
            if each.name in ours
            and not each.marker
            and f"{Version(metadata.version(each.name)).major + 1}.0" not in each.specifier
        }

    plain = [*lines, *(line for name in ours for line in metadata.requires(name) or ())]
    here = [line for each in metadata.distributions() for line in each.requires or ()]
    assert capped_by(here) - capped_by(plain) == set()


def test_every_command_shows_an_example_of_itself():
    found = dict(commands(typer.main.get_command(app)))
    assert {"demo", "coordinator enroll", "policy serve", "features extract"} <= found.keys()
    assert [name for name, command in found.items() if f"edgenavi {name}" not in (command.epilog or "")] == []


def test_help_loads_no_heavy_library():
    code = (
        "import sys, edgenavi.cli.main; print({'numpy', 'torch', 'paho', 'onnxruntime'} & set(sys.modules))"
    )
    assert python(code).stdout.strip() == "set()"


def test_the_version_is_the_packages(cli):
    version = cli("--version").stdout.split()[1]
    assert f'version = "{version}"' in (ROOT / "pyproject.toml").read_text()


@pytest.mark.parametrize("command", ["simulate", "compare"])
def test_without_torch_a_training_command_names_the_extra(command, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from edgenavi.cli.main import main; main()"
    done = python(code, command, "--data", tmp_path, "--out", tmp_path)
    assert done.returncode == 3 and 'pip install ".[train]"' in done.stderr
