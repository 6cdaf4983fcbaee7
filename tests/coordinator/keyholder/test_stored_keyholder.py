"""A key holder after its first sum, and one robot's `privacy.json`. Never make these samples again."""

import json
import shutil
from pathlib import Path

import pytest

from coordinator.keyholder.folder import KeyHolderFolder, SumHistory
from coordinator.secure.settings import with_keyholders
from edge_client.federation.store import Safeguards
from shared.privacy.keyholder_file import read_keyholder_file
from shared.privacy.requests import parse_response
from shared.privacy.seals import Contents, seal, unseal
from shared.privacy.terms import Protection, terms_of
from shared.settings.choices import changed
from shared.settings.schema import Settings

SAMPLES = Path(__file__).parents[2] / "samples"
NOISY = changed(Settings(), {"privacy.noise": 2})


def terms(round_number):
    return terms_of(NOISY, "0123456789abcdef", round_number, "0" * 64, {"critic.bias": (4,)})


@pytest.fixture
def keyholder(tmp_path):
    return KeyHolderFolder(shutil.copytree(SAMPLES / "keyholder-v1", tmp_path / "keyholder"))


def test_a_stored_key_holder_keeps_its_key_floor_robots_and_last_sum(keyholder):
    assert keyholder.public == read_keyholder_file(keyholder.public_file, of_a_robot=False)
    assert keyholder.public.floor == Protection(min_senders=3, word_noise=0, noise=2)
    assert list(keyholder.admitted()) == list("abcde")
    request_sha256 = json.loads((keyholder.path / "sums.json").read_text())["request_sha256"]
    history = SumHistory(keyholder.path, was_moved=True)
    assert history.is_spent(terms(1)) and not history.is_spent(terms(2))
    response, _ = parse_response(history.response_to(request_sha256))
    assert response.senders["critic"] == 3


def test_a_robots_stored_privacy_file_keeps_its_admission_and_what_it_has_spent(keyholder, tmp_path):
    state = shutil.copytree(SAMPLES / "privacy-v1", tmp_path / "state")
    safeguards, settings = Safeguards(state), with_keyholders(NOISY, [keyholder.public])
    assert not safeguards.objection(settings) and "sends none" in safeguards.objection(NOISY)
    assert safeguards.epsilon_spent() == pytest.approx(4.887, abs=1e-3)
    assert not safeguards.charge(settings, "0" * 64)
    assert safeguards.charge(settings, json.loads((state / "privacy.json").read_text())["charged_sha256"])

    (admission,) = safeguards.admissions_for(settings)
    assert admission == read_keyholder_file(keyholder.robot_file("a"), of_a_robot=True)
    contents = Contents(bytes(32), ["critic"])
    sealed = seal(contents, terms(2), admission.key, admission.signing_key)
    assert sealed.robot == keyholder.admitted()["a"]
    assert unseal(sealed, terms(2), keyholder.private_key) == contents
