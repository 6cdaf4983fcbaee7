"""Opens a robot's state folder, and tells its owner what holds if that may have come from a backup."""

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
    """For the holder of the folder's lock, who is about to add `pinned`."""
    finding = check_folder(folder, (STATE_FILE, *_GUARDED))
    store = ClientStore(folder)
    pins = store.add_pins(()).union(pinned)
    if happened := finding.describe():
        _log.warning("%s %s. %s", folder, happened, _what_holds(store, pins))
    accept_folder(folder, _GUARDED)
    return store


def warn_if_behind(store: ClientStore, pins: Collection[str], invite: Invite) -> None:
    """A turn is stored before it is offered, so this shows even a snapshot of the file system."""
    record = store.latest
    if invite.included and not (record and record.run == invite.run):
        record = stored.record if (stored := store.load(invite.run)) else None
    if invite.included > (record.round if record else 0):
        _log.warning(
            "round %d included an update of this robot that its state folder knows nothing of, "
            "so that was restored or replaced. %s",
            invite.included,
            _what_holds(store, pins),
        )


def _what_holds(store: ClientStore, pins: Collection[str]) -> str:
    return (
        f"Pinned now: {', '.join(sorted(pins)) or 'nothing'}. {store.safeguards.describe()}. "
        "If a later --pin, --keyholder or --epsilon is missing, stop and give it again"
    )
