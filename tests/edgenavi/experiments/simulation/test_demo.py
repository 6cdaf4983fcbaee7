import json

import pytest

from edge_client.agents.planner.config import LAYERS
from tests.edgenavi.experiments.simulation.tiny import one_worker


@one_worker()
def test_the_demo_trains_exports_and_beats_a_random_agent(cli, tmp_path):
    result = json.loads(cli("demo", "--json", cwd=tmp_path).stdout)
    onnx = result["onnx"]["val_seen"]
    assert onnx["sr"] >= max(50, 2 * result["random"]["val_seen"]["sr"])
    assert onnx["sr"] == pytest.approx(result["personal"]["val_seen"]["sr"], abs=1)
    assert result["global"]["val_unseen"]["sr"] >= 2 * result["random"]["val_seen"]["sr"]
    kept = result["personal_layers"]
    assert len(kept) == 6 and any(kept.values()) and all(set(each) < set(LAYERS) for each in kept.values())
