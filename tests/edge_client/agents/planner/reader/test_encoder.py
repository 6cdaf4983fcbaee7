"""Where the text encoder comes from, and what happens without it."""

import json
import os
import shutil
from pathlib import Path

import pytest

OLD_BUNDLE = Path(__file__).parents[4] / "samples" / "bundle-v2" / "bundle"


@pytest.fixture
def offline(tmp_path):
    """The environment of a machine that has never fetched the encoder, and cannot."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("HF_", "EDGENAVI_TEXT"))}
    return kept | {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}


def test_a_bundle_plans_offline(office_bundle, cli, offline):
    done = cli("plan", office_bundle, "take this to the lab", "--start", "dock", "--json", env=offline)
    assert json.loads(done.stdout)["stops"] == ["lab"]


def test_without_it_the_error_says_how_to_get_it_and_that_works(office, cli, offline, tmp_path):
    train = "train", "--data", office, "--out", tmp_path / "bundle"
    assert "edgenavi encoder --out DIR" in cli(*train, env=offline, code=3).stderr
    cli("encoder", "--out", tmp_path / "encoder")
    offline["EDGENAVI_TEXT_ENCODER"] = str(tmp_path / "encoder")
    cli(*train, env=offline)
    start = json.loads((OLD_BUNDLE.parent / "plans.jsonl").read_text().splitlines()[0])["start"]
    cli("plan", OLD_BUNDLE, "go straight on", "--start", start, env=offline)

    shutil.copy(
        tmp_path / "encoder" / "tokenizer.json", tmp_path / "encoder" / "onnx" / "model_quantized.onnx"
    )
    assert "model_quantized.onnx: is damaged" in cli(*train, env=offline, code=2).stderr
