import os
import subprocess
import sys
from functools import partialmethod
from pathlib import Path

import pytest

from coordinator.run import create_run
from coordinator.store.database import Database
from shared.protocol import transfer
from tests.federation.standin import first_weights
from tests.federation.virtual import COORDINATOR, VirtualFleet


@pytest.fixture
def virtual_fleet(tmp_path, monkeypatch):
    """Makes a run and a virtual fleet for it. Chunks are tiny, so that a tiny model needs several."""
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 320)
    # No power is cut here, so waiting for the disk would only cost time.
    monkeypatch.setattr(Database, "transaction", partialmethod(Database.transaction, durable=False))
    fleets = []

    def make(settings, seed=0, weights=None):
        fleet = VirtualFleet(tmp_path / str(len(fleets)), seed)
        monkeypatch.setattr(os, "fsync", fleet.maybe_crash)
        create_run(fleet.run_folder, settings, weights or first_weights())
        fleets.append(fleet)
        return fleet

    yield make
    for fleet in fleets:
        fleet.kill(COORDINATOR)


@pytest.fixture
def spawn(tmp_path):
    """Starts `python -m MODULE ...`. Its output goes to the file `process.log`."""
    processes = []

    def start(module, *arguments, **options):
        log = tmp_path / f"process-{len(processes)}.log"
        with log.open("w") as output:
            command = [sys.executable, "-m", module, *map(str, arguments)]
            root = Path(__file__).parents[2]
            process = subprocess.Popen(command, stdout=output, stderr=output, cwd=root, **options)
        process.log = log
        processes.append(process)
        return process

    yield start
    for process in processes:
        process.kill()
        process.wait()
        assert "Traceback" not in process.log.read_text(), process.log.read_text()
