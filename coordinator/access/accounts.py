"""A run's accounts: their record in RUN/access/, the topics of each, and Mosquitto's files for them."""

import hashlib
import hmac
import logging
import secrets
from base64 import b64decode, b64encode
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from coordinator.store.database import FILE_NAME
from shared.errors import StorageError
from shared.mqtt.topics import Topics, quote_name
from shared.restores import RECORDS, accept_folder, changing, check_folder
from shared.storage import lock_folder, write_atomically
from shared.stored_files import read_versioned

VERSION = 1
# This is Mosquitto's default. It is enough, because each password is random and cannot be guessed.
_ITERATIONS = 101
_SALT_BYTES = 12
_HASH_PATTERN = rf"^\$7\${_ITERATIONS}\$[A-Za-z0-9+/]{{16}}\$[A-Za-z0-9+/]{{86}}==$"
_WAIT_SECONDS = 30.0  # `serve` may start during an `enroll`

PasswordHash = Annotated[str, msgspec.Meta(pattern=_HASH_PATTERN)]

_log = logging.getLogger(__name__)


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(_SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    return f"$7${_ITERATIONS}${b64encode(salt).decode()}${b64encode(digest).decode()}"


def password_matches(password: str, hashed: str) -> bool:
    return hmac.compare_digest(hash_password(password, b64decode(hashed.split("$")[3])), hashed)


class AccessFolder:
    """The paths of the files in RUN/access/."""

    def __init__(self, run: Path) -> None:
        self.path = run / "access"
        self.accounts = self.path / "accounts.json"
        self.coordinator = self.path / "coordinator.toml"
        self.robots = self.path / "robots"
        self.password_file = self.path / "mosquitto.passwd"
        self.acl_file = self.path / "mosquitto.acl"

    def robot(self, name: str) -> Path:
        return self.robots / f"{quote_name(name)}.toml"


_FOLDER = AccessFolder(Path())
_ACCOUNTS = str(_FOLDER.accounts)
# The other files must match the accounts, so they are put back too after a restore. Editing or deleting one
# of them undoes no revocation, so that gets no warning.
_GUARDED = (_ACCOUNTS, *map(str, (_FOLDER.coordinator, _FOLDER.password_file, _FOLDER.acl_file)))


@dataclass(frozen=True)
class Account:
    """A password's hash and the topics that go with it. A final `+` stands for any robot's name."""

    password_hash: str
    reads: tuple[str, ...]
    writes: tuple[str, ...]


class Accounts(msgspec.Struct, kw_only=True):
    version: int = VERSION
    fleet: str
    coordinator: PasswordHash
    robots: dict[str, PasswordHash] = {}
    revoked: set[str] = set()

    def by_username(self) -> dict[str, Account]:
        """Returns every account by its user name. The ACLs of both brokers are made from this."""
        topics, own = Topics(self.fleet), coordinator_username(self.fleet)
        both = (topics.announcement, topics.echo(own))
        accounts = {
            own: Account(self.coordinator, (*both, topics.from_any_client), (*both, topics.to_any_client))
        }
        for name, password_hash in sorted(self.robots.items()):
            username = quote_name(name)
            reads = (topics.announcement, topics.to_client(name), topics.echo(username))
            accounts[username] = Account(
                password_hash, reads, (topics.from_client(name), topics.echo(username))
            )
        return accounts


def coordinator_username(fleet: str) -> str:
    """Returns the coordinator's user name. No robot's can equal it, since an `@` in theirs is encoded."""
    return f"coordinator@{quote_name(fleet)}"


def read_accounts(file: Path) -> Accounts | None:
    """Returns the stored accounts, or None if nobody was ever enrolled."""
    try:
        return read_versioned(file, Accounts, VERSION, "restore it from a copy")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StorageError(f"{file}: cannot be read: {error.strerror}") from None


def format_acl_file(accounts: Accounts) -> str:
    lines = ["# Written by `edgenavi coordinator enroll` and `revoke`, which undo any edit."]
    for username, account in accounts.by_username().items():
        lines += ["", f"user {username}"]
        lines += [f"topic read {topic}" for topic in account.reads]
        lines += [f"topic write {topic}" for topic in account.writes]
    return "\n".join(lines) + "\n"


def check_access(run: Path) -> None:
    """Warns once after each restore from a backup, saying who has access now, and updates an old ACL."""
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


class _Stamp(NamedTuple):
    inode: int
    mtime_ns: int
    size: int


class Roster:
    """The accounts as they are now, for a process that serves while robots are enrolled and revoked.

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
            self.fleet, self._revoked = accounts.fleet, accounts.revoked
            self._accounts = accounts.by_username()


def _covers(allowed: tuple[str, ...], topic: str) -> bool:
    return topic in allowed or f"{topic.rpartition('/')[0]}/+" in allowed
