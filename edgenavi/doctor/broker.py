"""Tests a broker step by step, and stops at the first fault.

A live run is not disturbed: the link has no will, and has its own client id unless the credentials fix one.
It publishes only to the account's echo topic, which nobody else reads.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

from edgenavi.doctor import Finding
from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Disconnected, Event, Received, RefusedError
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from shared.mqtt.topics import Topics
from shared.protocol.messages import MAX_MESSAGE_BYTES
from shared.protocol.transfer import CHUNK_BYTES

_GRACE_SECONDS = 2.0  # the wait for a message that a later one overtook
_HEADER_BYTES = 250
# The smallest chunk is not tried, since a limit that low leaves no room for the settings in an invitation.
_MESSAGE_SIZES = [
    *((CHUNK_BYTES >> halvings) + _HEADER_BYTES for halvings in range(5, 0, -1)),
    MAX_MESSAGE_BYTES,
]
_ADVICE = {
    "connection": "check the host, the port and any firewall, and that the broker runs and listens there",
    "tls": "check ca_file, cert_file and key_file in the credentials, the URL's host name and this clock",
    "password": "give --credentials from `coordinator enroll`, and reload the broker's password file",
    "acl": "check --fleet, and that the broker has reloaded the ACL file from `coordinator enroll`",
    "packet_size": "raise the broker's limit to 128 KB (Mosquitto: max_packet_size, message_size_limit)",
    "retained": "robots find their run by a retained message, so allow them (Mosquitto: retain_available; "
    "AWS IoT: allow iot:RetainPublish)",
}


def check_broker(
    address: Address, credentials: Credentials, fleet: str, seconds: float = 10
) -> list[Finding]:
    """Returns a finding for each step, ending at the first fault. An answer may take `seconds`."""
    topics = Topics(fleet)
    echo = topics.echo(credentials.username or "anonymous")
    new_link = partial(Link, address, credentials, name="doctor", subscriptions=[topics.announcement, echo])
    with new_link() as link:
        failure = _connect(link, seconds)
        if failure and (other := _other_scheme(address, failure, seconds)):
            advice = f"this port {'has no' if address.tls else 'needs'} TLS: use {other}"
            return [Finding("connection", True, "the port is open"), Finding("tls", False, advice)]
        findings = list(_login_findings(address, credentials, failure))
        if not failure:
            findings += _message_findings(link, echo, seconds)
    return [*findings, _retained_finding(new_link, echo, seconds)] if findings[-1].ok else findings


def _fault(check: str, reason: str) -> Finding:
    return Finding(check, False, f"{reason}; {_ADVICE[check]}")


def _other_scheme(address: Address, failure: Disconnected, seconds: float) -> Address | None:
    """Returns the address with TLS switched on or off, if a broker answers there. No password is sent."""
    if failure.fault not in ("connection", "tls") or failure.is_certificate_rejected:
        return None
    other = replace(address, tls=not address.tls)
    with Link(other, Credentials(), name="doctor", subscriptions=[]) as link:
        answer = _connect(link, seconds)
    return other if answer is None or answer.fault == "password" or answer.is_certificate_rejected else None


def _login_findings(
    address: Address, credentials: Credentials, failure: Disconnected | None
) -> Iterator[Finding]:
    tls = "its certificate is trusted" if address.tls else "not used: traffic can be read on the network"
    successes = {
        "connection": f"{address} answers",
        "tls": tls,
        "password": f"accepted as {credentials.username or 'anonymous'}",
    }
    for check, success in successes.items():
        if failure and failure.fault == check:
            break
        yield Finding(check, True, success)
    if failure:
        yield _fault(failure.fault, failure.reason)


def _message_findings(link: Link, echo: str, seconds: float) -> Iterator[Finding]:
    """Tests the ACL and packet size by sending to ourselves, as MQTT 3.1.1 drops messages silently."""
    started = time.monotonic()
    if not _comes_back(link, echo, 16, seconds):
        yield _fault("acl", f"a message sent to {echo} did not come back")
        return
    milliseconds = 1000 * (time.monotonic() - started)
    yield Finding("acl", True, f"a message to {echo} came back in {milliseconds:.0f} ms")
    yield _packet_finding(link, echo, 6 * seconds)


def _packet_finding(link: Link, echo: str, seconds: float) -> Finding:
    """Finds the largest message that passes. Sizes go up, since a broker may hang up on a large one."""
    passing = list(takewhile(partial(_comes_back, link, echo, seconds=seconds), _MESSAGE_SIZES))
    if not passing:
        return _fault("packet_size", f"small messages pass, but one of {_MESSAGE_SIZES[0]:,} bytes does not")
    if len(passing) == len(_MESSAGE_SIZES):
        return Finding("packet_size", True, f"{passing[-1]:,} bytes pass, which is all that a run needs")
    found = f"{passing[-1]:,} bytes pass and {_MESSAGE_SIZES[len(passing)]:,} do not, so chunks will shrink"
    return Finding("packet_size", True, found)


def _retained_finding(new_link: Callable[[], Link], echo: str, seconds: float) -> Finding:
    """Leaves a retained message, which a second link reads and removes once the first has closed."""
    message = secrets.token_bytes(16)
    with new_link() as link:
        if not _connect(link, seconds):
            link.publish(echo, message, retain=True)
        if not _first_of(link, [message], seconds):
            return _fault("retained", "the broker does not take a retained message")
    with new_link() as link:
        if not _first_of(link, [message], seconds):
            return _fault("retained", "a retained message did not reach a later subscriber")
        link.publish(echo, b"", retain=True)
    return Finding("retained", True, "a retained message reached a later subscriber")


def _connect(link: Link, seconds: float) -> Disconnected | None:
    for event in _events(link, seconds):
        if not isinstance(event, Received):
            return None if isinstance(event, Connected) else event
    return Disconnected(f"no answer within {seconds:g} s")


def _first_of(link: Link, payloads: list[bytes], seconds: float) -> bytes | None:
    """Returns the first of the payloads to arrive, or None if time runs out or the connection breaks."""
    for event in _events(link, seconds):
        if isinstance(event, Disconnected):
            break
        if isinstance(event, Received) and event.payload in payloads:
            return event.payload
    return None


def _comes_back(link: Link, echo: str, size: int, seconds: float) -> bool:
    """Returns whether a message of `size` bytes to our echo topic comes back.

    A small message is sent after it. If that one comes back alone, there is no need to wait out `seconds`.
    """
    message, follower = secrets.token_bytes(size), secrets.token_bytes(16)
    link.publish(echo, message)
    link.publish(echo, follower)
    first = _first_of(link, [message, follower], seconds)
    if first == follower:
        first = _first_of(link, [message], min(seconds, _GRACE_SECONDS))
    return first == message


def _events(link: Link, seconds: float) -> Iterator[Event]:
    deadline = time.monotonic() + seconds
    try:
        while (left := deadline - time.monotonic()) > 0:
            if event := link.receive(left):
                yield event
    except RefusedError as refusal:
        yield refusal.failure
