"""Trains the console's planner in a process of its own, so that the page stays quick and can stop it."""

import subprocess
import sys
import threading
from typing import Literal

import msgspec
from msgspec import Struct

from shared.errors import EdgenaviError, InputError
from shared.processes import module_command


class TrainingRequest(Struct, frozen=True):
    folder: str
    site: str
    bundle: str
    source: str | None  # a run or a file of weights to start from
    assignments: list[str]  # of settings, as KEY=VALUE


class Progress(Struct, frozen=True):
    phase: Literal["idle", "running", "done", "stopped", "failed"] = "idle"
    epoch: int = 0
    epochs: int = 0
    reason: str = ""  # why it failed


class Training:
    """One training at a time. The bundle is swapped whole at its end, so the old one serves until then."""

    def __init__(self) -> None:
        self.progress = Progress()
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], threading.Thread] | None = None
        self._is_stopping = False

    def start(self, request: TrainingRequest) -> None:
        with self._lock:
            if self.progress.phase == "running":
                raise InputError("training is under way already")
            command = module_command(__name__, msgspec.json.encode(request).decode())
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
            self.progress, self._is_stopping = Progress("running"), False
            self._running = process, threading.Thread(target=self._follow, args=[process], daemon=True)
            self._running[1].start()

    def stop(self) -> None:
        with self._lock:
            if self._running:
                process, follower = self._running
                self._is_stopping = True
                process.kill()
                follower.join()

    def _follow(self, process: "subprocess.Popen[bytes]") -> None:
        with process:
            for line in process.stdout or ():
                self.progress = msgspec.json.decode(line, type=Progress)
        if self.progress.phase == "running":
            failed = Progress("failed", reason=f"it ended with code {process.returncode}")
            self.progress = Progress("stopped") if self._is_stopping else failed


def _train(request: TrainingRequest) -> None:
    """Trains in this process, and writes each `Progress` to standard output as a line of JSON."""
    from pathlib import Path

    from edge_client.agents import choose_settings
    from edge_client.learning.allocator import keep_freed_memory
    from edge_client.robot import train_alone
    from edge_client.training_data import TrainingData
    from edgenavi.runs import starting_model, training_defaults
    from shared.settings.choices import choice_in_flag
    from sim_bridges.data.folder import DataFolder

    reports, sys.stdout = sys.stdout.buffer, sys.stderr  # Whatever a library prints must not mix with them.

    def report(progress: Progress) -> None:
        reports.write(msgspec.json.encode(progress) + b"\n")
        reports.flush()

    keep_freed_memory()
    try:
        source = Path(request.source) if request.source else None
        defaults = training_defaults(source)
        settings = choose_settings(
            map(choice_in_flag, request.assignments), str(defaults["preset"]), defaults
        )
        train_alone(
            TrainingData(DataFolder(request.folder), [request.site]),
            settings,
            Path(request.bundle),
            starting_model(settings, source),
            on_epoch=lambda epoch, _: report(Progress("running", epoch, settings.federation.rounds)),
        )
        report(Progress("done"))
    except (EdgenaviError, OSError) as error:
        report(Progress("failed", reason=str(error)))


if __name__ == "__main__":
    _train(msgspec.json.decode(sys.argv[1], type=TrainingRequest))
