"""A run's accounts as RUN/access/accounts.json stores them, and the topics that each may use."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from coordinator.access.passwords import HASH_PATTERN
from shared.errors import StorageError
from shared.mqtt.topics import Topics, quote_name
from shared.versioned import read_versioned

VERSION = 1

PasswordHash = Annotated[str, msgspec.Meta(pattern=HASH_PATTERN)]


class AccessFolder:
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
    """A topic that ends in `+` stands for every robot's."""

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
        """The ACL. Both brokers get theirs from here."""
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
    """No robot's can equal it, since theirs are percent-encoded."""
    return f"coordinator@{quote_name(fleet)}"


def read_accounts(file: Path) -> Accounts | None:
    """None if nobody was ever enrolled."""
    try:
        return read_versioned(file, Accounts, VERSION, "restore it from a copy")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise StorageError(f"{file}: cannot be read: {error.strerror}") from None
