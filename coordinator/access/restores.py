"""Checks a run's access files before they are used, since they may be from a backup or an old release."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coordinator.access.accounts import AccessFolder, Accounts, format_acl_file, read_accounts
from coordinator.store.database import FILE_NAME
from shared.restores import RECORDS, accept_folder, changing, check_folder
from shared.storage import lock_folder, write_atomically

_FOLDER = AccessFolder(Path())
_ACCOUNTS = str(_FOLDER.accounts)
# The other files must match the accounts, so they are put back too. Editing or deleting one of them undoes
# no revocation, so that gets no warning.
_GUARDED = (_ACCOUNTS, *map(str, (_FOLDER.coordinator, _FOLDER.password_file, _FOLDER.acl_file)))
_WAIT_SECONDS = 30.0  # `serve` may start during an `enroll`

_log = logging.getLogger(__name__)


def check_access(run: Path) -> None:
    """Warns once after each restore, saying who has access now, and brings Mosquitto's ACL up to date."""
    with lock_folder(run / RECORDS, wait_seconds=_WAIT_SECONDS):
        changes = check_folder(run, (FILE_NAME, _ACCOUNTS))
        changes = changes._replace(changed=[name for name in changes.changed if name == _ACCOUNTS])
        accounts = read_accounts(AccessFolder(run).accounts)
        if happened := changes.describe():
            _log.warning("%s %s. %s", run, happened, _describe_access(accounts))
        if accounts:
            _update_acl(AccessFolder(run).acl_file, accounts)
        accept_folder(run, _GUARDED)


@contextmanager
def changing_access(run: Path) -> Iterator[None]:
    """Marks writes to the access files as our own, so that they are not taken for a restore."""
    with lock_folder(run / RECORDS, wait_seconds=_WAIT_SECONDS), changing(run, *_GUARDED):
        yield


def _update_acl(file: Path, accounts: Accounts) -> None:
    """Rewrites a stored ACL whose topics have plain dots. Any other is left, as it may have been edited."""
    current = format_acl_file(accounts).encode()
    rules_with_dots = {line for line in current.splitlines() if b"%2E" in line}
    if file.exists() and not rules_with_dots <= set(file.read_bytes().splitlines()):
        write_atomically(file, current, mode=0o600)
        _log.warning(
            "%s was rewritten, because a dot in a name is now written as %%2E in topics. If you use "
            "Mosquitto, install that file again and restart Mosquitto. Every account stays as it is",
            file,
        )


def _describe_access(accounts: Accounts | None) -> str:
    if accounts is None:
        return (
            "Nobody is enrolled or revoked in it, so it takes any robot that reaches the broker. "
            "If it had accounts, enroll the robots again, and restart `serve`"
        )
    return (
        f"Revoked now: {', '.join(map(repr, sorted(accounts.revoked))) or 'nobody'}; "
        f"{len(accounts.robots)} enrolled. "
        "If a later `revoke`, `enroll` or change of password is missing, give that command again"
    )
