"""A bundle that a user stored must act the same in every release. Never make this sample again."""

import io
import json
from pathlib import Path

import pytest

from edgenavi import Policy
from edgenavi.driving.serving import serve_policy

SAMPLE = Path(__file__).parents[2] / "samples" / "bundle-v1"


def test_a_version_1_bundle_answers_as_it_did_when_it_was_stored():
    turns = [json.loads(line) for line in (SAMPLE / "conversation.jsonl").read_bytes().splitlines()]
    requests, replies = "\n".join(json.dumps(turn["request"]) for turn in turns), io.BytesIO()
    serve_policy(Policy(SAMPLE / "bundle"), io.BytesIO(requests.encode()), replies)
    assert len(turns) > 10
    for turn, reply in zip(turns, map(json.loads, replies.getvalue().splitlines()), strict=True):
        for key, stored in turn["reply"].items():
            assert reply[key] == (pytest.approx(stored, abs=1e-4) if "probabilit" in key else stored)
