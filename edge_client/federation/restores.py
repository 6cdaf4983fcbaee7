"""Warns a robot's owner when its state folder may have come from a backup."""

import logging
from collections.abc import Collection
from pathlib import Path

from edge_client.federation.privacy.safeguards import PRIVACY_FILE
from edge_client.federation.store import PINS_FILE, STATE_FILE, ClientStore
from shared.protocol.messages import Invite
from shared.restores import accept_folder, check_folder

_GUARDED = (PINS_FILE, PRIVACY_FILE)

_log = logging.getLogger(__name__)


def open_guarded_store(folder: Path, pinned: Collection[str]) -> ClientStore:
    """Opens a state folder, and warns if it may have been restored from a backup.

    The caller holds the folder's lock, and is about to add the pins in `pinned`.
    """
    finding = check_folder(folder, (STATE_FILE, *_GUARDED))
    store = ClientStore(folder)
    pins = store.add_pins(()).union(pinned)
    if happened := finding.describe():
        _log.warning("%s %s. %s", folder, happened, _describe_protections(store, pins))
    accept_folder(folder, _GUARDED)
    return store


def warn_if_behind(store: ClientStore, pins: Collection[str], invite: Invite) -> None:
    """Warns if the coordinator has included a later update than any that the store holds.

    A turn is stored before it is offered, so this detects even a restored snapshot of the file system.
    """
    record = store.latest
    if invite.included and not (record and record.run == invite.run):
        record = stored.record if (stored := store.load(invite.run)) else None
    if invite.included > (record.round if record else 0):
        _log.warning(
            "round %d included an update from this robot that its state folder has no record of, "
            "so the folder was restored or replaced. %s",
            invite.included,
            _describe_protections(store, pins),
        )


def _describe_protections(store: ClientStore, pins: Collection[str]) -> str:
    return (
        f"Pinned now: {', '.join(sorted(pins)) or 'nothing'}. {store.safeguards.describe()}. "
        "If a later --pin, --keyholder or --epsilon is missing, stop and give it again"
    )
