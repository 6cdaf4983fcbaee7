"""A run's accounts: their record in RUN/access/, the topics of each, and Mosquitto's files for them."""

import hashlib
import hmac
import secrets
from base64 import b64decode, b64encode
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from shared.errors import StorageError
from shared.mqtt.topics import Topics, quote_name
from shared.stored_files import read_versioned

# This is Mosquitto's default. It is enough, because each password is random and cannot be guessed.
_ITERATIONS = 101
_SALT_BYTES = 12
HASH_PATTERN = rf"^\$7\${_ITERATIONS}\$[A-Za-z0-9+/]{{16}}\$[A-Za-z0-9+/]{{86}}==$"


def new_password() -> str:
    return secrets.token_hex(24)


def hash_password(password: str, salt: bytes | None = None) -> str:
    salt = salt or secrets.token_bytes(_SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ITERATIONS)
    return f"$7${_ITERATIONS}${b64encode(salt).decode()}${b64encode(digest).decode()}"


def password_matches(password: str, hashed: str) -> bool:
    return hmac.compare_digest(hash_password(password, b64decode(hashed.split("$")[3])), hashed)


VERSION = 1

PasswordHash = Annotated[str, msgspec.Meta(pattern=HASH_PATTERN)]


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


def format_password_file(accounts: Accounts) -> str:
    return "".join(f"{user}:{account.password_hash}\n" for user, account in accounts.by_username().items())


def format_acl_file(accounts: Accounts) -> str:
    lines = ["# Written by `edgenavi coordinator enroll` and `revoke`, which undo any edit."]
    for username, account in accounts.by_username().items():
        lines += ["", f"user {username}"]
        lines += [f"topic read {topic}" for topic in account.reads]
        lines += [f"topic write {topic}" for topic in account.writes]
    return "\n".join(lines) + "\n"
