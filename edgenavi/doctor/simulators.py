"""Tries each simulator in a process of its own, since a badly installed one can crash that process."""

import importlib
import json
import os
import signal
import subprocess
import sys

from edgenavi.doctor.finding import Finding
from shared.errors import EdgenaviError
from shared.processes import module_command

_PROBES = {"mattersim": "sim_bridges.mattersim.probe", "habitat": "sim_bridges.habitat.probe"}
_MARK = "edgenavi probe: "  # This tells our line from the simulator's own output.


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
