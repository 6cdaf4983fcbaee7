"""Opening links in tests, and reading from them without depending on speed."""

import contextlib
import time

from shared.mqtt.address import Address
from shared.mqtt.connection import Connected, Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link


def next_event(link, kind, seconds=60):
    """The next event of that kind. Others are passed over."""
    deadline = time.monotonic() + seconds
    while not isinstance(event := link.receive(1), kind):
        assert time.monotonic() < deadline, f"no {kind.__name__}"
    return event


def payloads_until(link, last):
    """What arrives before `last`. Order is kept, so whatever is absent by then was not let through."""
    return list(iter(lambda: next_event(link, Received).payload, last))


@contextlib.contextmanager
def connected(url, *subscriptions, credentials=None, name="test", **options):
    address = Address.parse(str(url))
    with Link(
        address, credentials or Credentials(), name=name, subscriptions=subscriptions, **options
    ) as link:
        next_event(link, Connected)
        yield link
