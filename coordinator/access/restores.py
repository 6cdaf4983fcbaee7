"""Tells the operator who has access, if a run's accounts may have come from a backup."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coordinator.access.accounts import AccessFolder, Accounts, read_accounts
from coordinator.store.database import FILE_NAME
from shared.restores import RECORDS, accept_folder, changing, check_folder
from shared.storage import lock_folder

_FOLDER = AccessFolder(Path())
_ACCOUNTS = str(_FOLDER.accounts)
# The others must match the accounts, but to edit or delete them takes nobody's revocation back.
_GUARDED = (_ACCOUNTS, *map(str, (_FOLDER.coordinator, _FOLDER.password_file, _FOLDER.acl_file)))
_WAIT_SECONDS = 30.0  # `serve` may start during an `enroll`

_log = logging.getLogger(__name__)


def check_access(run: Path) -> None:
    """Warns once for each restore."""
    with lock_folder(run / RECORDS, wait_seconds=_WAIT_SECONDS):
        finding = check_folder(run, (FILE_NAME, _ACCOUNTS))
        finding = finding._replace(changed=[name for name in finding.changed if name == _ACCOUNTS])
        accounts = read_accounts(AccessFolder(run).accounts)
        if happened := finding.describe():
            _log.warning("%s %s. %s", run, happened, _what_holds(accounts))
        accept_folder(run, _GUARDED)


@contextmanager
def changing_access(run: Path) -> Iterator[None]:
    with lock_folder(run / RECORDS, wait_seconds=_WAIT_SECONDS), changing(run, *_GUARDED):
        yield


def _what_holds(accounts: Accounts | None) -> str:
    if accounts is None:
        return (
            "Nobody is enrolled or revoked in it, so it takes any robot that reaches the broker. "
            "If it had accounts, enroll the robots again, and restart `serve`"
        )
    return (
        f"Revoked now: {', '.join(map(repr, sorted(accounts.revoked))) or 'nobody'}; "
        f"{len(accounts.robots)} enrolled. "
        "If a later `revoke` or `enroll` is missing, a change of password too, give it again"
    )
