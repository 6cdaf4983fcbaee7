import shutil
from pathlib import Path

import pytest

from coordinator.access.accounts import AccessFolder, Roster
from coordinator.access.enrollment import enroll, revoke
from coordinator.access.serving import open_broker
from coordinator.run import create_run
from shared.mqtt.credentials import load_credentials
from tests.backups import RESTORES, back_up, shell, warnings_in
from tests.federation.standin import first_weights, run_settings

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def run(tmp_path):
    create_run(tmp_path / "run", run_settings(), first_weights())
    return tmp_path / "run"


def start(run):
    with open_broker(run, url="mqtt://127.0.0.1"):  # Nothing connects yet.
        return Roster(run)


def admits(roster, credentials):
    return roster.admits(credentials.username, credentials.password)


@pytest.mark.parametrize("how", RESTORES)
def test_a_revocation_holds_through_a_restore_or_is_said_to_be_gone(run, caplog, how):
    command, holds = RESTORES[how]
    start(run), enroll(run, "hall"), enroll(run, "porch"), back_up(run), revoke(run, "porch"), start(run)
    assert warnings_in(caplog) == []
    shell(run, command, "access/accounts.json")
    assert start(run).revoked() == ({"porch"} if holds else set())
    assert ("porch:" not in AccessFolder(run).password_file.read_text()) == holds
    (warning,) = warnings_in(caplog)
    assert f"Revoked now: {'porch' if holds else 'nobody'};" in warning.replace("'", "")
    start(run)
    assert warnings_in(caplog) == []


def test_changed_passwords_hold_through_a_backup_that_is_copied_over_the_run(run):
    folder = AccessFolder(run)
    enroll(run, "hall"), back_up(run)
    old = [load_credentials(file) for file in (folder.robot("hall"), folder.coordinator)]
    folder.coordinator.unlink()
    revoke(run, "hall"), enroll(run, "hall")
    new = load_credentials(folder.robot("hall"))
    shell(run, RESTORES["cp over it"][0])
    roster = start(run)
    assert admits(roster, new) and admits(roster, load_credentials(folder.coordinator))
    assert not any(admits(roster, each) for each in old)


def test_a_backup_from_before_any_enrolment_is_noticed(run, caplog):
    back_up(run), enroll(run, "hall")
    shell(run, RESTORES["mv in its place"][0])
    start(run)
    assert "Nobody is enrolled or revoked" in warnings_in(caplog)[0]


@pytest.mark.parametrize("command", [lambda run: enroll(run, "attic"), lambda run: revoke(run, "hall")])
def test_enroll_and_revoke_do_not_hide_a_restore(run, caplog, command):
    enroll(run, "hall"), back_up(run)
    shell(run, RESTORES["mv in its place"][0])
    command(run)
    assert "was restored" in warnings_in(caplog)[0]


def test_editing_the_coordinators_credentials_is_no_restore(run, caplog):
    enroll(run, "hall")
    with AccessFolder(run).coordinator.open("a") as file:
        file.write('client_id = "coordinator"\n')
    start(run), enroll(run, "porch")
    assert warnings_in(caplog) == []


def test_a_run_of_the_first_release_warns_once(tmp_path, caplog):
    for sample in ("run-v1", "access-v1"):
        shutil.copytree(SAMPLES / sample, tmp_path, dirs_exist_ok=True)
    start(tmp_path), start(tmp_path)
    (warning,) = warnings_in(caplog)
    assert "earlier release" in warning and "Revoked now: 'porch'" in warning


def test_a_restore_under_a_serving_coordinator_lets_no_revoked_robot_in(run, caplog):
    enroll(run, "hall"), back_up(run)
    hall, roster = load_credentials(AccessFolder(run).robot("hall")), start(run)
    revoke(run, "hall")
    assert roster.revoked() == {"hall"}
    shell(run, RESTORES["one file"][0], "access/accounts.json")
    assert roster.revoked() == {"hall"} and not admits(roster, hall)
    assert "replaced by an older file" in warnings_in(caplog)[0]
    enroll(run, "hall")
    assert admits(roster, load_credentials(AccessFolder(run).robot("hall")))
