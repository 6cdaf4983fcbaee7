import contextlib
import itertools
import os
import signal
import socket
import threading
import time

import psutil
import pytest

from coordinator.broker.embedded import embedded_broker
from shared.mqtt import link as link_module
from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Disconnected, Received, RefusedError
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Backoff, BoundedQueue, Link
from tests.brokers import Mosquitto, free_port, wait_until
from tests.certificates import Authority
from tests.links import connected, next_event, payloads_until

CHUNK = os.urandom(100_000)


@pytest.fixture(params=["embedded", "mosquitto"])
def url(request, tmp_path):
    with embedded_broker() if request.param == "embedded" else Mosquitto(tmp_path) as broker:
        yield getattr(broker, "url", broker)


@contextlib.contextmanager
def frozen(broker):
    """Like a radio link that has gone: nothing is closed, and nothing is answered."""
    broker.process.send_signal(signal.SIGSTOP)
    yield
    broker.process.send_signal(signal.SIGCONT)


def test_messages_arrive_whole_and_in_order_even_if_the_sender_closes_at_once(url):
    sent = [b"", *(bytes([number]) + CHUNK for number in range(20)), b"small"]
    with connected(url, "t/+") as reader:
        with connected(url, will=("t/will", b"gone")) as writer:
            for payload in sent:
                writer.publish("t/a", payload)
        assert payloads_until(reader, b"gone") == sent


def test_a_late_subscriber_gets_the_retained_message_once(url):
    with connected(url, "run") as early:
        early.publish("run", b"round 3", retain=True)
        next_event(early, Received)
        with connected(url, "run") as late:
            early.publish("run", b"end")
            assert payloads_until(late, b"end") == [b"round 3"]


def test_two_links_with_one_name_do_not_evict_each_other(url):
    with connected(url, "t", name="twin") as first, connected(url, "t", name="twin") as second:
        second.publish("t", b"hello")
        assert first.receive(60) == second.receive(60) == Received("t", b"hello")


def test_an_owner_that_is_busy_for_ten_keepalives_loses_nothing(tmp_path):
    with Mosquitto(tmp_path) as mosquitto, embedded_broker() as embedded, contextlib.ExitStack() as stack:
        urls = (mosquitto.url, embedded)
        busy = [stack.enter_context(connected(url, "t", keepalive=2, will=("t", b"gone"))) for url in urls]
        writers = [stack.enter_context(connected(url)) for url in urls]
        for second in range(20):
            for writer in writers:
                writer.publish("t", bytes([second]))
            time.sleep(1)
        for link in busy:
            assert [link.receive(60) for _ in range(20)] == [Received("t", bytes([n])) for n in range(20)]


def test_it_subscribes_again_after_the_broker_is_killed_and_replays_nothing(tmp_path):
    with Mosquitto(tmp_path) as broker, connected(broker.url, "t") as link:
        broker.kill()
        next_event(link, Disconnected)
        link.publish("t", b"stale")
        broker.start()
        next_event(link, Connected)
        link.publish("t", b"fresh")
        assert payloads_until(link, b"fresh") == []


def test_it_waits_for_a_broker_that_starts_later_and_survives_its_restart():
    address = Address("127.0.0.1", free_port())
    with Link(address, Credentials(), name="early", subscriptions=["t"]) as link:
        for _ in range(2):
            next_event(link, Disconnected)
            with embedded_broker(port=address.port):
                next_event(link, Connected)
                link.publish("t", b"hello")
                assert link.receive(60) == Received("t", b"hello")


def test_a_broker_that_falls_silent_is_noticed_and_connected_to_again(tmp_path):
    with Mosquitto(tmp_path) as broker, connected(broker.url, "t", keepalive=1) as link:
        with frozen(broker):
            assert next_event(link, Disconnected).reason == "it stopped answering"
        assert next_event(link, Connected)


def test_publishing_into_a_stalled_connection_neither_waits_nor_fills_memory(tmp_path):
    with Mosquitto(tmp_path) as broker, connected(broker.url, "last") as link:
        before = psutil.Process().memory_info().rss
        with frozen(broker):
            for number in range(4000):  # 400 MB
                link.publish("t", CHUNK + bytes([number % 256]))
            assert psutil.Process().memory_info().rss - before < 2 * link_module.QUEUE_BYTES
            link.publish("last", b"newest")
        assert next_event(link, Received).payload == b"newest"


def test_a_packet_over_the_brokers_limit_costs_one_reconnection_and_is_not_resent(tmp_path):
    with Mosquitto(tmp_path, "max_packet_size 131072") as broker, connected(broker.url, "t") as link:
        link.publish("t", CHUNK * 2)
        next_event(link, Connected)
        link.publish("t", CHUNK)
        assert link.receive(60) == Received("t", CHUNK)


def test_short_connections_are_retried_ever_later_unless_they_bring_something_new():
    backoff = Backoff()

    def delay_after(payload):
        backoff.note_message(payload)
        return backoff.next_delay(seconds_connected=0.1)

    assert [delay_after(b"the same") for _ in range(8)][-1] >= 15
    assert max(delay_after(bytes([number])) for number in range(8)) <= 0.25


def test_retry_delays_double_up_to_a_ceiling_and_differ_between_robots():
    robots = [Backoff() for _ in range(200)]
    for ceiling in [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30, 30]:
        delays = [backoff.next_delay(seconds_connected=0) for backoff in robots]
        assert ceiling / 2 <= min(delays) < 0.6 * ceiling < 0.9 * ceiling < max(delays) <= ceiling


def test_a_port_that_keeps_hanging_up_is_tried_ever_more_rarely_and_reported_once():
    attempts = []
    with socket.create_server(("127.0.0.1", 0)) as server:
        with Link(Address(*server.getsockname()), Credentials(), name="r", subscriptions=[]) as link:
            for _ in range(4):
                with server.accept()[0]:
                    attempts.append(time.monotonic())
        assert [type(event) for event in iter(lambda: link.receive(0), None)] == [Disconnected]
    gaps = [later - earlier for earlier, later in itertools.pairwise(attempts)]
    assert all(gap >= least for gap, least in zip(gaps, [0.125, 0.25, 0.5], strict=True))  # Load only adds.


def test_a_closed_link_leaves_no_descriptor_open(tmp_path):
    with Mosquitto(tmp_path) as broker:
        before = psutil.Process().num_fds()
        for _ in range(5):
            with connected(broker.url):
                pass
        assert wait_until(lambda: psutil.Process().num_fds() <= before)


def test_chunks_pass_under_tls_with_a_client_certificate(tmp_path):
    authority = Authority(tmp_path)
    cert, key = authority.issue("robot")
    credentials = Credentials(ca_file=str(authority.cert), cert_file=str(cert), key_file=str(key))
    config = authority.mosquitto_config() + "require_certificate true"
    with Mosquitto(tmp_path, config) as broker, connected(broker.url, "t", credentials=credentials) as link:
        for payload in [CHUNK] * 50 + [b"small", b"end"]:
            link.publish("t", payload)
        assert payloads_until(link, b"end") == [CHUNK] * 50 + [b"small"]


def test_an_untrusted_certificate_is_final_at_first_but_waited_out_once_the_link_has_worked(tmp_path):
    authority = Authority(tmp_path)
    credentials = Credentials(ca_file=str(authority.cert))
    with (
        Mosquitto(tmp_path, authority.mosquitto_config()) as broker,
        connected(broker.url, credentials=credentials) as established,
    ):

        def restart_as(name):
            broker.kill()
            authority.issue("broker", name)
            broker.start()

        restart_as("DNS:portal.invalid")
        with pytest.raises(RefusedError, match="not trusted"), connected(broker.url, credentials=credentials):
            pass
        wait_until(lambda: next_event(established, Disconnected).fault == "tls")
        restart_as("IP:127.0.0.1")
        assert next_event(established, Connected)


def test_a_full_queue_drops_the_oldest_messages_and_no_item_without_a_size():
    queue = BoundedQueue(35_000)
    queue.put("connected")
    for number in range(10):
        queue.put(number, 10_000)
    assert list(iter(queue.take, None)) == ["connected", 7, 8, 9]


def test_empty_messages_fill_a_queue_too():
    queue = BoundedQueue(10_000)
    for number in range(1000):
        queue.put(number, 0)
    assert 0 < len(list(iter(queue.take, None))) < 100


def test_a_wake_ends_a_wait_whether_it_comes_before_or_during_it():
    queue = BoundedQueue(1)
    queue.wake()
    assert queue.take(None) is None
    threading.Timer(0.05, queue.wake).start()
    assert queue.take(None) is None
