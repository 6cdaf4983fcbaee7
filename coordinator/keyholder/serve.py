"""Serves a key holder on a broker. It uses a robot's topics, and so a robot's kind of account."""

import logging
import threading
import time
from functools import partial

from coordinator.keyholder.folder import KeyHolderFolder
from coordinator.keyholder.service import Service
from coordinator.keyholder.sum_history import SumHistory
from shared.mqtt.address import Address
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link, Received
from shared.mqtt.topics import DEFAULT_FLEET, Topics
from shared.storage import lock_folder

_WAKE_SECONDS = 0.5

_log = logging.getLogger(__name__)


def serve(
    folder: KeyHolderFolder,
    address: Address,
    credentials: Credentials,
    *,
    fleet: str = DEFAULT_FLEET,
    stop: threading.Event,
    was_moved: bool = False,
) -> int:
    """Until `stop` is set. Returns how many sums it gave."""
    topics = Topics(fleet)
    link = Link(address, credentials, name=folder.name, subscriptions=[topics.to_client(folder.name)])
    publish = partial(link.publish, topics.from_client(folder.name))
    with lock_folder(folder.path):
        history = SumHistory(folder.path, was_moved=was_moved)
        service = Service(folder, history, clock=time.monotonic, publish=publish)
        _log.info("%s is serving fleet %r on %s", folder.name, fleet, address)
        with link:
            while not stop.is_set():
                if isinstance(event := link.receive(_WAKE_SECONDS), Received):
                    service.receive(event.payload)
                service.tick()
    return service.sums
