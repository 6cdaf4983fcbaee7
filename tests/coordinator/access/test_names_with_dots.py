"""Accounts that were stored when topics had plain dots keep working, on both brokers."""

import pytest

from coordinator.access.accounts import AccessFolder, changing_access
from coordinator.access.enrollment import enroll
from coordinator.access.serving import open_broker
from shared.mqtt.connection import Received
from shared.mqtt.credentials import load_credentials
from shared.mqtt.topics import Topics
from tests.backups import warnings_in
from tests.brokers import Mosquitto, enrolled_config
from tests.links import connected

TOPICS = Topics("site.north")
STORED_ACL = """\
# Written by `edgenavi coordinator enroll` and `revoke`, which undo any edit.

user coordinator@site.north
topic read edgenavi/site.north/run
topic read edgenavi/site.north/echo/coordinator%40site.north
topic read edgenavi/site.north/up/+
topic write edgenavi/site.north/run
topic write edgenavi/site.north/echo/coordinator%40site.north
topic write edgenavi/site.north/down/+

user robot.1
topic read edgenavi/site.north/run
topic read edgenavi/site.north/down/robot.1
topic read edgenavi/site.north/echo/robot.1
topic write edgenavi/site.north/up/robot.1
topic write edgenavi/site.north/echo/robot.1
"""


@pytest.fixture
def folder(tmp_path):
    enroll(tmp_path, "robot.1", fleet=TOPICS.fleet)
    with changing_access(tmp_path):
        AccessFolder(tmp_path).acl_file.write_text(STORED_ACL)
    return AccessFolder(tmp_path)


def assert_both_ways_work(url, folder):
    own, robots = load_credentials(folder.coordinator), load_credentials(folder.path / "robots/robot.1.toml")
    assert (own.username, robots.username) == ("coordinator@site.north", "robot.1")
    up, down, echo = TOPICS.from_client("robot.1"), TOPICS.to_client("robot.1"), TOPICS.echo("robot.1")
    with (
        connected(url, TOPICS.from_any_client, credentials=own) as coordinator,
        connected(url, TOPICS.announcement, down, echo, credentials=robots) as robot,
    ):
        for sender, topic, receiver in [
            (robot, up, coordinator),
            (robot, echo, robot),
            (coordinator, down, robot),
            (coordinator, TOPICS.announcement, robot),
        ]:
            sender.publish(topic, b"hello")
            assert receiver.receive(60) == Received(topic, b"hello")


def test_the_embedded_broker_admits_them_unchanged(tmp_path, folder):
    with open_broker(tmp_path, listen="127.0.0.1:0") as (address, _, _):
        assert_both_ways_work(address, folder)


def test_serving_rewrites_mosquittos_acl_once_and_changes_no_account(tmp_path, folder, caplog):
    kept = [folder.accounts, folder.password_file, folder.coordinator, folder.robot("robot.1")]
    before = [file.read_bytes() for file in kept]
    with Mosquitto(tmp_path, enrolled_config(tmp_path)) as broker:
        for _ in range(2):
            with open_broker(tmp_path, url=broker.url):
                broker.reload()
                assert_both_ways_work(broker.url, folder)
    (warning,) = warnings_in(caplog)
    assert str(folder.acl_file) in warning and "install that file again" in warning
    assert [file.read_bytes() for file in kept] == before
    assert not folder.acl_file.stat().st_mode & 0o077


def test_serving_keeps_an_edit_to_an_acl_that_is_up_to_date(tmp_path):
    enroll(tmp_path, "robot.1")
    acl = AccessFolder(tmp_path).acl_file
    acl.write_text(edited := acl.read_text() + "\nuser lift\ntopic lift/#\n")
    with open_broker(tmp_path, url="mqtt://127.0.0.1"):  # Nothing connects yet.
        assert acl.read_text() == edited
