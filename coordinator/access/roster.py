"""A run's accounts as they are now, for a process that serves while robots are enrolled and revoked."""

import logging
from collections.abc import Set
from pathlib import Path
from typing import NamedTuple

from coordinator.access.accounts import AccessFolder, Account, password_matches, read_accounts
from shared.errors import StorageError
from shared.mqtt.topics import quote_name

_log = logging.getLogger(__name__)


class _Stamp(NamedTuple):
    inode: int
    mtime_ns: int
    size: int


class Roster:
    """The current accounts, which say who may connect, read and write.

    Each call costs one `stat`. If the file is later lost or damaged, the accounts read last stay in force.
    """

    def __init__(self, run: Path) -> None:
        self.fleet: str | None = None  # It is None while nobody has been enrolled.
        self._file = AccessFolder(run).accounts
        self._accounts: dict[str, Account] = {}
        self._revoked: set[str] = set()
        self._verified: set[tuple[str, str]] = set()
        self._stamp = self._read_stamp()
        self._newest_ns = self._stamp.mtime_ns if self._stamp else 0
        self._load()

    def revoked(self) -> Set[str]:
        self._refresh()
        return self._revoked

    def admits(self, username: str | None, password: str | None) -> bool:
        account = self._account(username)
        if account is None or password is None:
            return False
        # A match is cached, because the broker asks again each second for every connected client.
        pair = (account.password_hash, password)
        if pair not in self._verified and password_matches(password, account.password_hash):
            self._verified.add(pair)
        return pair in self._verified

    def may_read(self, username: str | None, topic: str) -> bool:
        account = self._account(username)
        return account is not None and _covers(account.reads, topic)

    def may_write(self, username: str | None, topic: str) -> bool:
        account = self._account(username)
        return account is not None and _covers(account.writes, topic)

    def _account(self, username: str | None) -> Account | None:
        self._refresh()
        return self._accounts.get(username or "")

    def _refresh(self) -> None:
        if (stamp := self._read_stamp()) != self._stamp:
            self._stamp, revoked = stamp, self._revoked
            try:
                self._load()
            except StorageError as error:
                _log.warning("%s; keeping the accounts read before", error)
                return
            if stamp and stamp.mtime_ns < self._newest_ns:
                self._keep_revoked(revoked)
            elif stamp:
                self._newest_ns = stamp.mtime_ns

    def _keep_revoked(self, revoked: set[str]) -> None:
        _log.warning(
            "%s was replaced by an older file. Revoked robots stay out for now; restart `serve`", self._file
        )
        self._revoked = self._revoked | revoked
        for name in revoked:
            self._accounts.pop(quote_name(name), None)

    def _read_stamp(self) -> _Stamp | None:
        try:
            status = self._file.stat()
        except OSError:
            return None
        return _Stamp(status.st_ino, status.st_mtime_ns, status.st_size)

    def _load(self) -> None:
        if accounts := read_accounts(self._file):
            self.fleet, self._accounts, self._revoked = (
                accounts.fleet,
                accounts.by_username(),
                accounts.revoked,
            )


def _covers(allowed: tuple[str, ...], topic: str) -> bool:
    return topic in allowed or f"{topic.rpartition('/')[0]}/+" in allowed
