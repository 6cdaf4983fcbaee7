"""Runs the manual's own commands for a Mosquitto that has other users too."""

import re
import subprocess
from pathlib import Path

import pytest

from coordinator.access.accounts import AccessFolder, hash_password
from coordinator.access.enrollment import enroll, revoke
from shared.mqtt.connection import RefusedError
from shared.mqtt.credentials import Credentials, load_credentials
from tests.brokers import Mosquitto
from tests.links import connected, payloads_until

MANUAL = Path(__file__).parents[3] / "docs/deployment.md"


def merge(folder):
    (steps,) = re.findall(r"```sh\n(awk .*?)```", MANUAL.read_text(), re.DOTALL)
    return subprocess.run(["sh", "-c", steps], cwd=folder, capture_output=True, text=True)


@pytest.fixture
def run(tmp_path):
    (tmp_path / "others.passwd").write_text(f"lift:{hash_password('up')}")  # with no last line break
    (tmp_path / "others.acl").write_text("user lift\ntopic lift/#")
    (tmp_path / "run").mkdir()
    enroll(tmp_path / "run", "hall")
    return tmp_path / "run"


def test_a_revoked_robot_is_shut_out_and_the_others_stay(tmp_path, run):
    revoked = load_credentials(AccessFolder(run).robot("hall"))
    assert merge(tmp_path).returncode == 0
    files = f"password_file {tmp_path}/mosquitto.passwd\nacl_file {tmp_path}/mosquitto.acl"
    with Mosquitto(tmp_path, f"allow_anonymous false\n{files}") as broker:
        with connected(broker.url, credentials=revoked):
            revoke(run, "hall")
        enroll(run, "porch")
        assert merge(tmp_path).returncode == 0
        broker.reload()
        porch = load_credentials(AccessFolder(run).robot("porch"))
        for account, topic in ((Credentials("lift", "up"), "lift/a"), (porch, "edgenavi/default/echo/porch")):
            with connected(broker.url, topic, credentials=account) as link:
                link.publish(topic, b"hello")
                assert payloads_until(link, b"hello") == []
        with pytest.raises(RefusedError, match="password"), connected(broker.url, credentials=revoked):
            pass
    users = re.findall("^[^:]+", (tmp_path / "mosquitto.passwd").read_text(), re.MULTILINE)
    assert users == ["lift", "coordinator@default", "porch"]


def test_a_user_who_is_there_twice_is_named_and_the_last_good_files_stay(tmp_path, run):
    merge(tmp_path)
    before = (tmp_path / "mosquitto.passwd").read_text()
    enroll(run, "lift")
    failed = merge(tmp_path)
    assert (failed.returncode, failed.stderr.strip()) == (1, "twice: lift")
    assert (tmp_path / "mosquitto.passwd").read_text() == before
