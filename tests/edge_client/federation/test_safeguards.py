import json
import sys
from pathlib import Path

import pytest

from edge_client.federation.join import Service
from edge_client.federation.machine import Participant
from edge_client.federation.store import ClientStore, Safeguards
from shared.errors import MissingError
from shared.protocol.messages import Blob, Invite, encode_message
from shared.settings.choices import changed
from shared.settings.schema import Settings

SAMPLE = json.loads((Path(__file__).parents[2] / "samples/privacy-v1/privacy.json").read_text())


@pytest.fixture
def state(tmp_path, monkeypatch):
    """The state folder of a robot that has a key holder, but neither a budget nor the `privacy` extra."""
    monkeypatch.setitem(sys.modules, "dp_accounting", None)
    (tmp_path / "privacy.json").write_text(json.dumps(SAMPLE | {"epsilon": None}))
    return tmp_path


def test_a_budget_needs_the_privacy_extra_and_is_not_stored_without_it(state):
    Safeguards(state).adopt([], None)
    with pytest.raises(MissingError, match="privacy"):
        Safeguards(state).adopt([], 8)
    assert json.loads((state / "privacy.json").read_text())["epsilon"] is None


def test_a_run_with_noise_needs_the_privacy_extra_before_the_model_is_fetched(state):
    keyholders = [admission["key"] for admission in SAMPLE["admissions"]]
    settings = changed(
        Settings(), {"privacy.noise": 2, "privacy.word_noise": 0, "privacy.keyholders": keyholders}
    )
    invite = Invite(ticket=0, round=1, settings=settings, model=Blob("0" * 64, 1), included=0)
    sent, participant = [], Participant(0)
    robot = Service(
        ClientStore(state), frozenset(), participant, clock=float, publish=sent.append, start_turn=print
    )
    with pytest.raises(MissingError, match="privacy"):
        robot.receive(encode_message(invite))
    assert (participant.activity, sent) == ("idle", [])
