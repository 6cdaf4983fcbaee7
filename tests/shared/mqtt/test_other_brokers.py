"""What brokers other than a plain Mosquitto ask of a link: WebSockets, fixed ids, topics without dots."""

import os
import ssl

import pytest

from coordinator.broker.embedded import embedded_broker
from coordinator.broker.patched_amqtt import PatchedBroker
from shared.mqtt.connection import Disconnected, Received, RefusedError
from shared.mqtt.credentials import Credentials
from shared.mqtt.topics import Topics
from tests.brokers import Mosquitto, free_port, wait_until
from tests.certificates import Authority
from tests.links import connected, next_event, payloads_until


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_chunks_pass_whole_and_in_order_over_websockets(tmp_path, scheme):
    authority, port = Authority(tmp_path), free_port()
    config = f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4\n"
    sent = [os.urandom(size) for size in (0, 5, *[100_000] * 8, 200)]
    url, credentials = f"{scheme}://127.0.0.1:{port}", Credentials(ca_file=str(authority.cert))
    with (
        Mosquitto(tmp_path, config + authority.mosquitto_config() * (scheme == "wss")),
        connected(url, "t", credentials=credentials) as link,
    ):
        for payload in [*sent, b"end"]:
            link.publish("t", payload)
        assert payloads_until(link, b"end") == sent


def test_a_fixed_client_id_reaches_the_broker_and_is_named_when_it_is_shared(tmp_path, caplog):
    credentials = Credentials(client_id="thing/7")
    with Mosquitto(tmp_path) as broker, connected(broker.url, credentials=credentials) as first:
        wait_until(lambda: " as thing/7 " in broker.log.read_text())
        with connected(broker.url, credentials=credentials):
            next_event(first, Disconnected)
    assert "another program uses the client_id 'thing/7'" in caplog.text


def test_a_certificate_that_only_python_313_refuses_is_explained(tmp_path, monkeypatch):
    class LaxAuthority(Authority):
        def _make(self, name, *options):
            return super()._make(name, *(() if name == "ca" else options))

    def as_in_313(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    authority, create = LaxAuthority(tmp_path), ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", as_in_313)
    with (
        Mosquitto(tmp_path, authority.mosquitto_config()) as broker,
        pytest.raises(RefusedError, match=r"key usage extension\. Python 3\.13"),
        connected(broker.url, credentials=Credentials(ca_file=str(authority.cert))),
    ):
        pass


def test_a_broker_that_takes_a_dot_for_a_slash_as_rabbitmq_does_carries_names_with_dots(monkeypatch):
    subscribe, broadcast = PatchedBroker.add_subscription, PatchedBroker._broadcast_message
    monkeypatch.setattr(
        PatchedBroker,
        "add_subscription",
        lambda self, asked, who: subscribe(self, (asked[0].replace(".", "/"), 0), who),
    )
    monkeypatch.setattr(
        PatchedBroker,
        "_broadcast_message",
        lambda self, who, topic, *rest: broadcast(self, who, topic.replace(".", "/"), *rest),
    )
    topics = Topics("site.north")
    with embedded_broker() as address, connected(address, topics.from_any_client) as link:
        link.publish(topics.from_client("robot.1"), b"hello")
        assert topics.sender(next_event(link, Received).topic) == "robot.1"
