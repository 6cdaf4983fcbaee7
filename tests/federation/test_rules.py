import tracemalloc

import numpy as np
import pytest

from coordinator.aggregation.aggregator import Aggregator
from coordinator.broker.embedded import embedded_broker
from coordinator.run import create_run, read_global, read_history
from coordinator.store.database import open_database
from coordinator.store.run_store import RunStore
from edge_client.turn import PersonalState, Trained
from shared.protocol.codec import encode
from shared.protocol.messages import Offer
from shared.protocol.transfer import describe
from tests.federation.standin import first_weights, run_settings
from tests.federation.threads import Threads


@pytest.fixture
def toy_rule(tmp_path, monkeypatch):
    """Installs the toy rule, as pip would."""
    package = tmp_path / "site/toy-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: toy\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[edgenavi.aggregation_rules]\ntoy-median = tests.federation.toy_rule:aggregate\n"
    )
    monkeypatch.syspath_prepend(package.parent)
    return "toy-median"


class Shifting:
    def __init__(self, shift):
        self.shift = np.float32(shift)

    def take_turn(self, turn, private):
        return Trained(PersonalState({name: t + self.shift for name, t in turn.global_weights.items()}), 1, 0)


@pytest.mark.parametrize("compress", [False, True])
def test_a_rule_from_outside_the_source_runs_over_a_broker(tmp_path, toy_rule, compress):
    exact = {"upload_bits": 32, "download_bits": 32, "server_momentum": 0, "final_server_share": 1}
    settings = run_settings(rounds=2, min_clients=3, aggregation=toy_rule, compress=compress, **exact)
    with embedded_broker() as address, Threads(tmp_path, address) as fleet:
        create_run(fleet.run, settings, first_weights())
        robots = [fleet.join(name, learner=Shifting(by)) for name, by in {"a": 1, "b": 3, "c": -500}.items()]
        for future in (fleet.serve(), *robots):
            future.result(120)
    for name, tensor in read_global(fleet.run).items():  # Two rounds of half the median, which is 1.
        np.testing.assert_allclose(tensor, first_weights()[name] + 1, atol=1e-5)
    assert [record.bounded for record in read_history(fleet.run)] == [
        {"c": "it was furthest from the median"}
    ] * 2


def test_a_rule_holds_no_more_of_the_updates_than_it_asks_for(tmp_path, toy_rule):
    weights = {f"layer{number}.weight": np.zeros(2500, np.float32) for number in range(50)}
    create_run(tmp_path / "run", run_settings(aggregation=toy_rule, upload_bits=32), weights)
    payload, clients = encode(weights, 32), [str(number) for number in range(40)]
    with open_database(tmp_path / "run") as database:
        store, progress = RunStore(tmp_path / "run", database), database.progress()
        for client in clients:
            store.spool.write(client, 0, payload)
        aggregator = Aggregator(store, progress)
        tracemalloc.start()
        aggregator.aggregate(progress, dict.fromkeys(clients, Offer(describe(payload), 1)), {})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < len(clients) * len(payload) / 3


def test_an_unknown_rule_is_refused_at_init(tmp_path, cli):
    pytest.importorskip("torch")
    done = cli("coordinator", "init", tmp_path / "run", "--set", "federation.aggregation=maen", code=2)
    assert "no rule 'maen'; did you mean 'mean'?" in done.stderr and not (tmp_path / "run").exists()
