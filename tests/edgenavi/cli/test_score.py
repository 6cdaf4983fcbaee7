import json

import pytest

from shared.navigation.metrics import METRICS

SPLIT_SIZES = {"val_seen": 1021, "val_unseen": 2349}


def test_score_reproduces_every_outside_score(cli, real_data):
    expected = json.loads((real_data / "reference/scores.json").read_text())
    assert len(expected) == 4
    for name, scores in expected.items():
        split = scores["split"]
        done = cli(
            "score", real_data / "reference" / name, "--data", real_data / "r2r", "--split", split, "--json"
        )
        result = json.loads(done.stdout)
        rounding = 0.0051 if "navgpt" in name else 0.000051
        assert list(result) == ["episodes", *METRICS, "missing", "extra"]
        for key in ("episodes", *METRICS):
            assert result[key] == pytest.approx(scores[key], abs=rounding), (name, key)
        assert (result["missing"], result["extra"]) == (SPLIT_SIZES[split] - scores["episodes"], 0)
        assert ("missing" in done.stderr) == bool(result["missing"])


def test_score_explains_that_the_test_split_has_no_goals(cli, real_data):
    results = real_data / "reference/val_seen_stop.json.gz"
    done = cli("score", results, "--data", real_data / "r2r", "--split", "test", code=2)
    assert "goals are withheld" in done.stderr
