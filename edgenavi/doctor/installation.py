"""Checks which extras are installed, and whether ONNX Runtime, which every bundle needs, works here."""

import importlib
import json
import os
import re
import signal
import subprocess
import sys
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import numpy as np

from edge_client.runtime.sessions import import_onnxruntime, open_session
from edgenavi.doctor import Finding
from shared.errors import EdgenaviError, MissingError
from shared.processes import module_command

_PROBES = {"mattersim": "sim_bridges.mattersim.probe", "habitat": "sim_bridges.habitat.probe"}
_MARK = "edgenavi probe: "  # This tells our line from the simulator's own output.
_REQUIREMENT = re.compile(r"""([\w.-]+).*extra == ['"]([\w-]+)['"]""")


def check_extras() -> list[Finding]:
    """Returns a finding for each extra but `dev`. It reads package metadata, and imports no package."""
    packages = defaultdict(list)
    for requirement in metadata.requires("edgenavi") or ():
        if (match := _REQUIREMENT.match(requirement)) and match[2] != "dev":
            packages[match[2]].append(match[1])
    return [_check_extra(extra, names) for extra, names in packages.items()]


def _check_extra(extra: str, packages: list[str]) -> Finding:
    try:
        return Finding(extra, True, ", ".join(f"{name} {metadata.version(name)}" for name in packages))
    except metadata.PackageNotFoundError as error:
        return Finding(extra, False, f'lacks {error.name}: run `pip install ".[{extra}]"` in the checkout')


def check_runtime() -> Finding:
    return check_in_subprocess("onnxruntime", __name__)


def probe() -> str:
    """Runs one of ONNX Runtime's own example graphs, on the provider that a bundle would get."""
    version = import_onnxruntime().__version__
    from onnxruntime.datasets import get_example

    session = open_session(Path(get_example("sigmoid.onnx")).read_bytes())
    (wanted,) = session.get_inputs()
    (answer,) = session.run(None, {wanted.name: np.zeros(wanted.shape, np.float32)})
    if not np.allclose(answer, 0.5):
        raise MissingError(f"version {version} computes a wrong answer; reinstall onnxruntime")
    return f"version {version} runs a graph on {session.get_providers()[0]}"


def check_simulators() -> list[Finding]:
    return [check_in_subprocess(name, module) for name, module in _PROBES.items()]


def check_in_subprocess(name: str, module: str, seconds: float = 120) -> Finding:
    """Runs `module.probe()` in a new process. It returns what it tried, or raises with what to do."""
    try:
        done = subprocess.run(
            module_command(__name__, module),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return Finding(name, False, f"it did not start within {seconds:g} s; check its graphics driver")
    if _MARK in done.stdout:
        return Finding(name, *json.loads(done.stdout.rpartition(_MARK)[2].splitlines()[0]))
    ending = signal.strsignal(-done.returncode) if done.returncode < 0 else f"exit code {done.returncode}"
    last_line = "".join(f": {line}" for line in (done.stderr or done.stdout).strip().splitlines()[-1:])
    return Finding(name, False, f"it crashed ({ending}){last_line}; check that it was built for this Python")


def _probe_here(module: str) -> None:
    try:
        outcome = [True, importlib.import_module(module).probe()]
    except EdgenaviError as error:
        outcome = [False, str(error)]
    print(_MARK + json.dumps(outcome), flush=True)  # noqa: T201
    os._exit(0)  # A simulator may hang or crash while it is torn down.


if __name__ == "__main__":
    _probe_here(sys.argv[1])
