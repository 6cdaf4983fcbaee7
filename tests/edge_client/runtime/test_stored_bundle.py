"""A bundle that a user stored must act the same in every release. Never make these samples again."""

import io
import json
from pathlib import Path

import pytest

from edge_client.runtime.serving import serve_policy
from edgenavi import Policy

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.mark.parametrize("sample", [SAMPLES / "bundle-v1", SAMPLES / "bundle-v1-place-memory"])
def test_a_version_1_bundle_answers_as_it_did_when_it_was_stored(sample):
    turns = [json.loads(line) for line in (sample / "conversation.jsonl").read_bytes().splitlines()]
    requests, replies = "\n".join(json.dumps(turn["request"]) for turn in turns), io.BytesIO()
    serve_policy(Policy(sample / "bundle"), io.BytesIO(requests.encode()), replies)
    assert len(turns) > 10
    for turn, reply in zip(turns, map(json.loads, replies.getvalue().splitlines()), strict=True):
        for key, stored in turn["reply"].items():
            assert reply[key] == (pytest.approx(stored, abs=1e-4) if "probabilit" in key else stored)
