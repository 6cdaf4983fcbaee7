import contextlib
import random
import socket

import pytest
from paho.mqtt import publish

from coordinator.access.accounts import Roster
from coordinator.broker.embedded import embedded_broker
from shared.errors import BrokerError, InputError
from shared.mqtt.connection import Received
from tests.links import connected, next_event


def text(value):
    return len(value).to_bytes(2, "big") + value


@contextlib.contextmanager
def bare_client(address, keepalive=0):
    """A connection that sends no pings, with the will b"gone" on the topic "will"."""
    body = text(b"MQTT") + bytes([4, 0b110, 0, keepalive]) + text(b"id") + text(b"will") + text(b"gone")
    with socket.create_connection((address.host, address.port), timeout=60) as client:
        client.sendall(bytes([0x10, len(body)]) + body)
        assert client.recv(4) == b"\x20\x02\x00\x00"
        yield client


def hung_up(client):
    with contextlib.suppress(ConnectionResetError):
        return client.recv(1) == b""
    return True


@pytest.fixture
def address():
    with embedded_broker() as address:
        yield address


def test_it_refuses_to_listen_beyond_loopback_without_accounts():
    with pytest.raises(InputError, match=r"enroll.*--allow-anonymous"), embedded_broker("0.0.0.0"):
        pass


@pytest.mark.parametrize("has_accounts", [False, True])
def test_it_listens_beyond_loopback_with_accounts_or_when_told_to(monkeypatch, tmp_path, has_accounts):
    asked, stand_in = [], socket.create_server(("127.0.0.1", 0))
    monkeypatch.setattr(socket, "create_server", lambda place, **_: asked.append(place) or stand_in)
    options = {"roster": Roster(tmp_path)} if has_accounts else {"allow_anonymous": True}
    with embedded_broker("0.0.0.0", **options):
        assert asked == [("0.0.0.0", 0)]


def test_a_port_in_use_is_a_clear_error(address):
    with pytest.raises(BrokerError, match=f"{address.port}: Address already in use$"):
        embedded_broker(port=address.port).__enter__()


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_other_programs_can_publish_at_any_qos(address, qos):
    with connected(address, "#") as reader:
        publish.single("a/b", b"hello", qos, hostname=address.host, port=address.port)
        assert reader.receive(60) == Received("a/b", b"hello")


def test_a_client_that_falls_silent_is_dropped_and_its_will_published(address):
    with connected(address, "will") as reader, bare_client(address, keepalive=1) as client:
        assert next_event(reader, Received).payload == b"gone"
        assert hung_up(client)


def test_a_client_that_returns_replaces_its_stale_connection_without_a_will(address):
    with connected(address, "will") as reader, bare_client(address) as stale, bare_client(address):
        assert hung_up(stale)
        reader.publish("will", b"end")
        assert next_event(reader, Received).payload == b"end"


def test_an_oversized_packet_is_refused_by_its_header(address):
    with bare_client(address) as client:
        client.sendall(b"\x30\xff\xff\xff\x7f")
        assert hung_up(client)


def test_rubbish_neither_stops_the_broker_nor_prints_a_traceback(capfd, caplog):
    rng = random.Random(0)
    with embedded_broker() as address, connected(address, "t") as link:
        for _ in range(40):
            length = rng.randrange(12)
            packet = bytes([rng.randrange(256), length]) + rng.randbytes(length)
            with socket.create_connection((address.host, address.port)) as stranger:
                stranger.sendall(packet)
            with bare_client(address) as client:
                client.sendall(packet)
        link.publish("t", b"alive")
        assert link.receive(60) == Received("t", b"alive")
    assert capfd.readouterr().err == ""
    assert [record for record in caplog.records if not record.name.startswith("amqtt")] == []
