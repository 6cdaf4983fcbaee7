import json
import socket
import time
from dataclasses import replace
from unittest.mock import AsyncMock

import pytest

from coordinator.access.accounts import AccessFolder
from coordinator.access.enrollment import enroll
from coordinator.access.serving import open_broker
from coordinator.broker.embedded import embedded_broker
from coordinator.broker.patched_amqtt import PatchedBroker
from edgenavi.doctor.broker import check_broker
from shared.mqtt.address import Address
from shared.mqtt.connection import Connection, Received
from shared.mqtt.credentials import Credentials, load_credentials
from shared.mqtt.link import Link
from tests.brokers import Mosquitto, enrolled_config, free_port, wait_until
from tests.certificates import Authority
from tests.links import connected, payloads_until


def fault(url, credentials=None, fleet="default", seconds=60):
    """The check that failed and what it says, or None."""
    *passed, last = check_broker(Address.parse(str(url)), credentials or Credentials(), fleet, seconds)
    assert all(finding.ok for finding in passed)
    return None if last.ok else f"{last.check}: {last.detail}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    authority = Authority(run)
    enroll(run, "hall", ca_file=authority.cert)
    config = authority.mosquitto_config() + enrolled_config(run) + "max_packet_size 131072"
    with Mosquitto(run, config) as broker:
        broker.run, broker.file = run, AccessFolder(run).robot("hall")
        broker.robot = load_credentials(broker.file)
        yield broker


def test_robot_and_coordinator_pass_under_our_acl_on_both_brokers(site):
    with open_broker(site.run, listen="127.0.0.1:0") as (embedded, coordinator, _):
        for url in (site.url, embedded):
            assert fault(url, site.robot) is None
            assert fault(url, coordinator) is None
        assert fault(embedded, site.robot, fleet="south").startswith("acl: its ACL forbids reading")


def test_a_closed_port_and_a_mute_one_are_connection_faults():
    assert fault(f"mqtt://127.0.0.1:{free_port()}").startswith("connection: Connection refused")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert fault(Address(*mute.getsockname()), seconds=0.3).startswith("connection: no answer")


def test_an_unknown_authority_and_a_wrong_host_name_are_tls_faults(site):
    assert fault(site.url, replace(site.robot, ca_pem=None)).startswith("tls: its certificate is not trusted")
    assert "tls: its certificate is not trusted: Hostname" in fault(
        f"mqtts://localhost:{site.port}", site.robot
    )


@pytest.mark.parametrize("pause", [0, 0.3])
def test_a_missing_or_foreign_client_certificate_is_a_tls_fault(tmp_path, monkeypatch, pause):
    # With the pause, the broker has hung up before we write our first packet.
    monkeypatch.setattr(Connection, "_on_socket_open", lambda *_: time.sleep(pause))
    authority = Authority(tmp_path)
    anonymous = Credentials(ca_file=str(authority.cert))
    cert, key = Authority(tmp_path / "foreign").issue("robot")
    with Mosquitto(tmp_path, authority.mosquitto_config() + "require_certificate true") as broker:
        for credentials in (anonymous, replace(anonymous, cert_file=str(cert), key_file=str(key))):
            assert fault(broker.url, credentials).startswith("tls: it wants a client certificate")


def test_the_wrong_scheme_is_a_tls_fault_that_names_the_right_url(site, tmp_path):
    assert fault(site.url.replace("mqtts", "mqtt")) == f"tls: this port needs TLS: use {site.url}"
    with Mosquitto(tmp_path) as mosquitto, embedded_broker() as embedded:
        for plain in (mosquitto.url, str(embedded)):
            assert fault(plain.replace("mqtt", "mqtts")) == f"tls: this port has no TLS: use {plain}"


def test_a_wrong_password_and_another_fleet_are_told_apart(site):
    assert fault(site.url, replace(site.robot, password="guess")).startswith("password: ")
    assert fault(site.url, site.robot, fleet="south", seconds=3).startswith("acl: ")


@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
def test_a_limit_that_chunks_can_shrink_to_is_named_and_a_smaller_one_is_a_fault(
    tmp_path, monkeypatch, limit
):
    monkeypatch.setattr("edgenavi.doctor.broker._GRACE_SECONDS", 0.1)
    with Mosquitto(tmp_path, f"{limit} 40000") as broker:
        findings = check_broker(Address.parse(broker.url), Credentials(), "default", 60)
    assert [finding.ok for finding in findings] == [True] * 6
    assert findings[4].detail.startswith("30,250 bytes pass and 60,250 do not")
    with Mosquitto(tmp_path, f"{limit} 2000") as broker:
        assert fault(broker.url).startswith("packet_size: ")


def test_a_large_message_that_comes_back_after_a_later_one_has_passed(tmp_path, monkeypatch):
    publish, held = Link.publish, []

    def overtaken(link, topic, payload, retain=False):
        held.append(payload)
        while len(payload) < 100 and held:
            publish(link, topic, held.pop(), retain)

    monkeypatch.setattr(Link, "publish", overtaken)
    with Mosquitto(tmp_path) as broker:
        findings = check_broker(Address.parse(broker.url), Credentials(), "default", 60)
    assert findings[4].detail.startswith("127,000 bytes pass")


def test_it_publishes_only_to_its_echo_topic_and_evicts_nobody():
    with embedded_broker() as address, connected(address, "#", name="doctor") as listener:
        assert fault(address) is None
        listener.publish("end", b"")
        heard = list(iter(lambda: listener.receive(60), Received("end", b"")))
    assert {event.topic for event in heard} == {"edgenavi/default/echo/anonymous"}


def test_the_command_names_the_fault_and_never_the_password(cli, site, tmp_path):
    done = cli("doctor", "--broker", site.url, "--credentials", site.file)
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        [check, "ok"] for check in ("connection", "tls", "password", "acl", "packet_size", "retained")
    ]
    wrong = tmp_path / "wrong.toml"
    wrong.write_text(site.file.read_text().replace(site.robot.password, "hunter2") + 'cafile = "a"')
    failed = cli("doctor", "--broker", site.url, "--credentials", wrong, "--json", code=4)
    assert json.loads(failed.stdout)["fault"] == "password"
    assert "did you mean 'ca_file'" in failed.stderr
    assert site.robot.password not in done.stdout + done.stderr
    assert "hunter2" not in failed.stdout + failed.stderr


def test_a_broker_without_retained_messages_fails_whether_it_hangs_up_or_forgets(tmp_path, monkeypatch):
    with Mosquitto(tmp_path, "retain_available false") as broker:
        assert fault(broker.url).startswith("retained: the broker does not take")
    monkeypatch.setattr(PatchedBroker, "retain_message", AsyncMock())
    with embedded_broker() as address:
        assert fault(address, seconds=5).startswith("retained: a retained message did not reach")


def test_it_passes_with_a_fixed_client_id_and_leaves_no_retained_message(tmp_path):
    with Mosquitto(tmp_path) as broker:
        assert fault(broker.url, Credentials(client_id="thing-7")) is None
        wait_until(lambda: broker.log.read_text().count("Client thing-7 disconnected") == 3)
        with connected(broker.url, "#") as late:
            late.publish("end", b"end")
            assert payloads_until(late, b"end") == []
