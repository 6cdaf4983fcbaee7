import base64
import io
import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_client.runtime import serving
from edge_client.runtime.bundle import read_bundle
from edge_client.runtime.running import follow
from edgenavi import Candidate, Policy
from sim_bridges.data.folder import DataFolder
from sim_bridges.simulator import GraphSimulator
from tests.edge_client.export.trained import trained_model
from tests.edge_client.runtime.encoders import with_colour_encoder

HALL = {"viewpoint": "hall", "heading": 0, "elevation": 0, "distance": 2}
START = {"op": "start", "instruction": "Walk to the sofa."}
STEP = {"op": "step", "viewpoint": "door", "candidates": [HALL], "captions": ["a sofa"]}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained_model(tmp_path_factory)


@pytest.fixture(scope="module")
def policy(model):
    return Policy(model.bundle)


def replies(policy, *requests):
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in requests]
    out = io.BytesIO()
    serving.serve_policy(policy, io.BytesIO(b"\n".join(lines)), out)
    return [json.loads(line) for line in out.getvalue().splitlines()]


def test_a_host_in_another_process_gets_the_python_apis_decisions_one_at_a_time(model, policy):
    episode = model.episodes("val_seen")[0]
    captions = {
        name: each.captions for name, each in DataFolder(model.data).captioned(episode.scan).waypoints.items()
    }
    command = [sys.executable, "-m", "edgenavi", "policy", "serve", model.bundle]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def ask(**request):
            print(json.dumps(request), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        assert ask(op="info", id=7).items() >= {"id": 7, "ok": True, "version": 1}.items()
        assert ask(op="start", instruction=episode.instruction, heading=episode.heading) == {"ok": True}
        for seen, decision in follow(policy, GraphSimulator(model.houses.get), episode):
            step = {"viewpoint": seen.viewpoint, "candidates": list(map(asdict, seen.candidates))}
            assert ask(op="step", **step, captions=captions[seen.viewpoint]) == {
                "ok": True,
                **asdict(decision),
            }
    assert server.returncode == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"go left", "not a valid request"),
        (b'{"op": "start", "instruction": "\xff"}', "not a valid request"),
        (b'{"x": ' + b"[" * 100_000, "not a valid request"),
        ([1], "Expected `object`"),
        ({"op": "fly"}, "'fly'"),
        ({"op": "step", "viewpoint": "door"}, "candidates"),
        ({**STEP, "candidates": [{**HALL, "heading": "north"}]}, "candidates[0].heading"),
        ({**STEP, "captions": None, "features": [[1e300] * 256] * 36}, "impossible values"),
        ({**STEP, "captions": None, "pictures": {"height": 1, "width": 1, "rgb": ""}}, "holds 0 bytes"),
        ({**STEP, "viewpoint": "attic"}, "was not a candidate"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_a_bad_line_gets_an_error_and_the_trip_goes_on(policy, line, message):
    _, before, refusal, after = replies(policy, START, STEP, line, STEP)
    assert not refusal["ok"]
    assert message in refusal["error"]
    assert before["ok"]
    assert after == before


@given(
    st.sampled_from([*STEP, "instruction", "heading", "features", "pictures", "id"]),
    st.recursive(
        st.none() | st.floats() | st.integers() | st.text(max_size=5),
        lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries(dict.fromkeys(HALL, inner)),
    ),
)
def test_any_value_in_any_field_gets_one_reply(policy, key, value):
    answers = replies(policy, {**START, key: value}, {**STEP, key: value}, START, STEP)
    assert [answer["ok"] for answer in answers][2:] == [True, True]


def test_a_failed_start_does_not_leave_the_last_instruction_in_force(policy):
    *_, refusal = replies(policy, START, {**START, "instruction": ""}, {**STEP, "id": "a"})
    assert (refusal["id"], refusal["ok"]) == ("a", False)
    assert "no instruction yet" in refusal["error"]


def test_blank_lines_marks_crlf_and_unknown_fields_are_taken(policy):
    start = b"\xef\xbb\xbf" + json.dumps({**START, "later": 1}).encode() + b"\r"
    assert replies(policy, start, b"\r", b"", STEP) == replies(policy, START, STEP)


def test_a_line_above_the_limit_is_skipped_whole(policy, monkeypatch):
    monkeypatch.setattr(serving, "MAX_LINE_BYTES", 200)
    assert [each["ok"] for each in replies(policy, START, b"x" * 999, STEP)] == [True, False, True]


def test_pictures_come_as_base64(model):
    policy = Policy(with_colour_encoder(read_bundle(model.bundle))[0])
    pixels = np.random.default_rng(0).integers(0, 256, (36, 2, 3, 3), np.uint8)
    pictures = {"height": 2, "width": 3, "rgb": base64.b64encode(pixels.tobytes()).decode()}
    decision = policy.start(START["instruction"]).step("door", [Candidate(**HALL)], pictures=pixels)
    _, reply = replies(policy, START, {**STEP, "captions": None, "pictures": pictures})
    assert reply == {"ok": True, **asdict(decision)}


def test_whole_number_ids_are_the_same_as_text_and_come_back_as_given(policy):
    def step(here, there):
        return {**STEP, "viewpoint": here, "candidates": [{**HALL, "viewpoint": there}]}

    _, numbers, _, texts = replies(policy, START, step(1, 2), START, step("1", "2"))
    assert numbers["ok"] and numbers == texts | {"viewpoint": texts["viewpoint"] and 2}


def test_headings_in_degrees_are_taken_with_a_warning_once_a_trip(policy, caplog):
    assert all(reply["ok"] for reply in replies(policy, {**START, "heading": 6.28}, STEP)) and not caplog.text
    in_degrees = {**STEP, "candidates": [{**HALL, "heading": 90}]}
    assert all(reply["ok"] for reply in replies(policy, {**START, "heading": 270}, in_degrees, in_degrees))
    assert caplog.text.count("in radians, not degrees") == 2
