import shutil
from pathlib import Path

import pytest

from edge_client.federation.store import open_guarded_store
from shared.errors import StorageError
from shared.settings.choices import changed
from shared.settings.schema import Settings
from tests.backups import RESTORES, back_up, shell, warnings_in

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


def start(state, *pinned):
    return open_guarded_store(state, pinned).add_pins(pinned)


@pytest.mark.parametrize("how", RESTORES)
def test_a_pin_holds_through_a_restore_or_is_said_to_be_gone(state, caplog, how):
    command, holds = RESTORES[how]
    start(state, "critic"), back_up(state), start(state, "projection"), start(state)
    assert warnings_in(caplog) == []
    shell(state, command, "pins.json")
    expected = ["critic", "projection"] if holds else ["critic"]
    assert sorted(start(state)) == expected
    (warning,) = warnings_in(caplog)
    assert f"Pinned now: {', '.join(expected)}." in warning and "--pin" in warning
    assert sorted(start(state)) == expected and warnings_in(caplog) == []


@pytest.mark.parametrize("how", ["rsync --delete", "mv in its place"])
def test_a_backup_from_before_any_pin_is_noticed(state, caplog, how):
    start(state), back_up(state), start(state, "critic")
    shell(state, RESTORES[how][0])
    assert not start(state) and "Pinned now: nothing" in warnings_in(caplog)[0]


def test_a_pin_can_still_be_undone_by_hand(state, caplog):
    start(state, "critic", "projection")
    (state / "pins.json").write_text('{"version": 1, "pinned": ["critic"]}')
    assert start(state) == {"critic"} and "had pins.json edited" in warnings_in(caplog)[0]


def test_a_damaged_file_that_is_restored_comes_back_as_it_last_was(state):
    start(state, "critic"), back_up(state), start(state, "projection")
    (state / "pins.json").write_text("{")
    with pytest.raises(StorageError, match="damaged"):
        start(state)
    shell(state, RESTORES["one file"][0], "pins.json")
    assert start(state) == {"critic", "projection"}


def test_a_folder_of_the_first_release_warns_once(state, caplog):
    shutil.copytree(SAMPLES / "client-v1/a", state, dirs_exist_ok=True)
    assert start(state) == start(state) == {"critic"}
    (warning,) = warnings_in(caplog)
    assert "earlier release" in warning and "Pinned now: critic." in warning


@pytest.mark.parametrize("how", ["cp over it", "mv in its place"])
def test_spent_privacy_stays_spent_or_the_warning_says_what_counts(state, caplog, how):
    command, holds = RESTORES[how]
    shutil.copy(SAMPLES / "privacy-v1/privacy.json", state)
    safeguards = open_guarded_store(state, ()).safeguards
    safeguards.adopt([], 1000)
    before = safeguards.epsilon_spent()
    back_up(state), caplog.clear()
    assert safeguards.charge(changed(Settings(), {"privacy.noise": 1.0}), "an update")
    after = open_guarded_store(state, ()).safeguards.epsilon_spent()
    assert after > (before or 0) and warnings_in(caplog) == []
    shell(state, command)
    expected = after if holds else before
    assert open_guarded_store(state, ()).safeguards.epsilon_spent() == expected
    assert f"Epsilon {expected or 0:.2f} counts as spent, with a budget of 1000" in warnings_in(caplog)[0]
