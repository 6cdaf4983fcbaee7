import shutil
from pathlib import Path

import pytest

from coordinator.access.accounts import AccessFolder, Roster
from coordinator.access.enrollment import enroll, revoke
from coordinator.access.serving import open_broker
from shared.errors import InputError, StorageError
from shared.mqtt.credentials import load_credentials
from tests.certificates import Authority

SAMPLE = Path(__file__).parents[2] / "samples" / "access-v1"


@pytest.fixture
def folder(tmp_path):
    enroll(tmp_path, "hall")
    return AccessFolder(tmp_path)


def admitted(run, file):
    credentials = load_credentials(file)
    return Roster(run).admits(credentials.username, credentials.password)


def test_a_password_is_stored_only_in_its_owners_private_file(tmp_path, folder):
    password = load_credentials(folder.robot("hall")).password
    files = [file for file in folder.path.rglob("*") if file.is_file() and file.stat().st_size]
    assert [file for file in files if password in file.read_text()] == [folder.robot("hall")]
    assert not any(file.stat().st_mode & 0o077 for file in [folder.path, *files])


def test_the_authority_is_remembered_and_its_key_stays_behind(tmp_path, folder):
    authority, both = Authority(tmp_path), tmp_path / "both.pem"
    both.write_text(authority.key.read_text() + authority.cert.read_text())
    enroll(tmp_path, "porch", ca_file=both)
    enroll(tmp_path, "attic")
    for file in (folder.robot("attic"), folder.coordinator):
        assert load_credentials(file).ca_pem == authority.cert.read_text()
    with pytest.raises(InputError, match=r"ca\.key: holds no valid PEM certificate"):
        enroll(tmp_path, "cellar", ca_file=authority.key)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda run: enroll(run, "hall"), "enrolled already"),
        (lambda run: enroll(run, "porch", fleet="south"), "in fleet 'default'"),
        (lambda run: enroll(run, "a\nuser b"), "cannot be printed"),
        (lambda run: revoke(run, "hal"), "did you mean 'hall'"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(tmp_path, folder, mistake, message):
    before = folder.accounts.read_bytes()
    with pytest.raises(InputError, match=message):
        mistake(tmp_path)
    assert folder.accounts.read_bytes() == before
    assert admitted(tmp_path, folder.robot("hall"))


def test_the_coordinator_keeps_its_password_until_its_file_is_deleted(tmp_path, folder):
    old = shutil.copy(folder.coordinator, tmp_path / "old.toml")
    enroll(tmp_path, "porch")
    assert admitted(tmp_path, old)
    folder.coordinator.unlink()
    enroll(tmp_path, "attic")
    assert admitted(tmp_path, folder.coordinator)
    assert not admitted(tmp_path, old)


def test_a_roster_follows_changes_and_outlasts_damage(tmp_path, caplog):
    roster, accounts = Roster(tmp_path), AccessFolder(tmp_path).accounts
    assert "hall" not in roster.revoked()
    enroll(tmp_path, "hall")
    revoke(tmp_path, "hall")
    assert "hall" in roster.revoked()
    accounts.write_text("{")
    assert "hall" in roster.revoked()
    assert "damaged" in caplog.text
    with pytest.raises(StorageError, match=r"accounts\.json: .*damaged"):
        Roster(tmp_path)
    accounts.write_text('{"version": 2}')
    with pytest.raises(StorageError, match=r"version 2.*upgrade"):
        Roster(tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"allow_anonymous": True}, "has enrolled robots"),
        ({"url": "mqtt://127.0.0.1", "listen": "127.0.0.1:0"}, "drop --broker"),
        ({"listen": "127.0.0.1:mqtt"}, "HOST:PORT"),
        ({"listen": "1883"}, "HOST:PORT"),
        ({"fleet": "south"}, "credentials are for 'default'"),
        ({"tls_key": Path("a.key")}, "needs --tls-cert"),
    ],
)
def test_serving_refuses_flags_that_contradict(tmp_path, folder, flags, message):
    with pytest.raises(InputError, match=message), open_broker(tmp_path, **flags):
        pass


def test_the_stored_sample_of_version_1_opens():
    folder = AccessFolder(SAMPLE)
    assert admitted(SAMPLE, folder.robot("hall"))
    assert admitted(SAMPLE, folder.coordinator)
    assert "porch" in Roster(SAMPLE).revoked()


@pytest.mark.parametrize(
    "name",
    [
        "Kitchen-1",
        "kitchen_1",
        "kitchen1",
        "kitchen-1 ",
        "kitchen-01",
        "kitchen-l",
        "kit\u0441hen-1",
        "k\xedtchen-1",
        "kitchn-1",
        "kitchne-1",
    ],
)
def test_a_confusable_name_is_enrolled_with_a_warning(tmp_path, caplog, name):
    enroll(tmp_path, "kitchen-1")
    enroll(tmp_path, name)
    assert f"{name!a} looks like 'kitchen-1'" in caplog.text
    assert admitted(tmp_path, AccessFolder(tmp_path).robot(name))


def test_a_fleets_ordinary_names_get_no_warning(tmp_path, caplog):
    for name in [
        "robot-1",
        "robot-2",
        "robot-11",
        "robot-1-1",
        "robot-12",
        "robot-21",
        "robot-a",
        "robot-b",
        "hall",
        "mall",
        "厨房",
        "走廊",
    ]:
        enroll(tmp_path, name)
    assert not caplog.text
