import os
from functools import partialmethod

import pytest

from coordinator.store.database import Database
from shared.protocol import transfer
from tests.federation.secure.fleet import SecureFleet
from tests.federation.virtual import COORDINATOR


@pytest.fixture
def secure_fleet(tmp_path, monkeypatch):
    """Chunks are small, so that requests and responses need several."""
    monkeypatch.setattr(transfer, "CHUNK_BYTES", 960)
    monkeypatch.setattr(Database, "transaction", partialmethod(Database.transaction, durable=False))
    fleets = []

    def make(*arguments, **options):
        fleets.append(SecureFleet(tmp_path / str(len(fleets)), *arguments, **options))
        monkeypatch.setattr(os, "fsync", fleets[-1].maybe_crash)
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.kill(COORDINATOR)
