"""Enrolled accounts under TLS: each test runs on Mosquitto and on the embedded broker."""

import contextlib
from dataclasses import replace

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from coordinator.access.accounts import AccessFolder
from coordinator.access.enrollment import enroll, revoke
from coordinator.access.serving import open_broker
from shared.mqtt.address import Address
from shared.mqtt.connection import Received, RefusedError
from shared.mqtt.credentials import load_credentials
from shared.mqtt.topics import Topics
from tests.brokers import Mosquitto, enrolled_config, free_port, wait_until
from tests.certificates import Authority
from tests.links import connected, next_event, payloads_until

ODD = "küche/#+: %u.1"
TOPICS = Topics("north wing.2")


class Deployment:
    def __init__(self, run, url, reload=lambda: None):
        self.run, self.url, self.reload = run, url, reload

    def credentials(self, name):
        folder = AccessFolder(self.run)
        return load_credentials(folder.robot(name) if name else folder.coordinator)

    def robot(self, name, *subscriptions, **options):
        return connected(self.url, *subscriptions, credentials=self.credentials(name), **options)

    def coordinator(self):
        return self.robot(None, TOPICS.from_any_client)


@pytest.fixture(params=["embedded", "mosquitto"])
def deployment(request, tmp_path):
    authority = Authority(tmp_path / "tls")
    enroll(tmp_path, "hall", fleet=TOPICS.fleet, ca_file=authority.cert)
    enroll(tmp_path, ODD)
    if request.param == "mosquitto":
        with Mosquitto(tmp_path, authority.mosquitto_config() + enrolled_config(tmp_path)) as broker:
            yield Deployment(tmp_path, broker.url, broker.reload)
    else:
        listen, (cert, key) = f"127.0.0.1:{free_port()}", authority.issue("broker")
        with open_broker(tmp_path, listen=listen, tls_cert=cert, tls_key=key):
            yield Deployment(tmp_path, f"mqtts://{listen}")


def test_a_robot_cannot_publish_as_another_or_as_the_coordinator(deployment):
    forbidden = [TOPICS.from_client("hall"), TOPICS.to_client("hall"), TOPICS.announcement]
    with deployment.coordinator() as coordinator, deployment.robot("hall", *forbidden[1:]) as hall:
        for topic in forbidden:
            with deployment.robot(ODD, will=(topic, b"forged will")) as odd:
                odd.publish(topic, b"forged", retain=True)
                odd.publish(TOPICS.from_client(ODD), b"own")
                assert next_event(coordinator, Received) == Received(TOPICS.from_client(ODD), b"own")
        with deployment.robot("hall", TOPICS.announcement, TOPICS.to_client("hall")) as late:
            coordinator.publish(TOPICS.to_client("hall"), b"end")
            assert payloads_until(hall, b"end") == payloads_until(late, b"end") == []


def test_the_will_of_a_robot_that_breaks_off_is_held_to_the_acl(deployment):
    credentials = deployment.credentials(ODD)
    with deployment.coordinator() as coordinator:
        for name, will in [("hall", b"forged"), (ODD, b"own")]:
            break_off(deployment.url, credentials, TOPICS.from_client(name), will)
        assert payloads_until(coordinator, b"own") == []


def break_off(url, credentials, topic, will):
    address = Address.parse(url)
    client = Client(CallbackAPIVersion.VERSION2)
    client.username_pw_set(credentials.username, credentials.password)
    client.tls_set_context(credentials.tls_context())
    client.will_set(topic, will)
    client.connect(address.host, address.port)
    wait_until(lambda: client.loop(0.05) or client.is_connected())
    if client.socket():
        client.socket().close()


@pytest.mark.parametrize("wanted", ["#", TOPICS.from_any_client, TOPICS.to_client("hall")])
def test_a_robot_cannot_read_what_another_sends_or_is_sent(deployment, wanted):
    with (
        deployment.coordinator() as coordinator,
        deployment.robot("hall") as hall,
        contextlib.ExitStack() as stack,
    ):
        hall.publish(TOPICS.from_client("hall"), b"retained upload", retain=True)
        next_event(coordinator, Received)
        try:
            odd = stack.enter_context(deployment.robot(ODD, wanted, TOPICS.to_client(ODD)))
        except RefusedError as refusal:  # The embedded broker says no, where Mosquitto sends nothing.
            assert refusal.failure.fault == "acl"
            odd = stack.enter_context(deployment.robot(ODD, TOPICS.to_client(ODD)))
        hall.publish(TOPICS.from_client("hall"), b"upload")
        assert next_event(coordinator, Received).payload == b"upload"
        coordinator.publish(TOPICS.to_client("hall"), b"for hall")
        coordinator.publish(TOPICS.to_client(ODD), b"end")
        assert payloads_until(odd, b"end") == []


def test_a_wrong_password_and_no_account_are_refused(deployment):
    hall = deployment.credentials("hall")
    for wrong in (replace(hall, password="guess"), replace(hall, username=None, password=None)):
        with pytest.raises(RefusedError, match="it refuses"), connected(deployment.url, credentials=wrong):
            pass


def test_a_revoked_robot_is_cut_off_while_others_stay_and_can_be_enrolled_anew(deployment):
    old = deployment.credentials("hall")
    with deployment.coordinator() as coordinator, deployment.robot("hall") as hall:
        revoke(deployment.run, "hall")
        deployment.reload()
        with pytest.raises(RefusedError, match="'hall'"):
            next_event(hall, Received)
        enroll(deployment.run, "hall")
        deployment.reload()
        with pytest.raises(RefusedError), connected(deployment.url, credentials=old):
            pass
        with deployment.robot("hall") as anew:
            anew.publish(TOPICS.from_client("hall"), b"back")
        assert coordinator.receive(60) == Received(TOPICS.from_client("hall"), b"back")
