"""A fleet's topics. Each robot has its own, so that a broker's ACL can confine it to them."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

from shared.errors import InputError

DEFAULT_FLEET = "default"
_ROOT = "edgenavi"
_MAX_QUOTED_LENGTH = 200  # Leaves room for a suffix within a file name's 255 bytes.


@lru_cache(maxsize=256)  # Each message asks for its fleet's and its robot's.
def quote_name(name: str) -> str:
    """The name as one topic level, file name or user name: no separator, wildcard or leading dot."""
    quoted = quote(name, safe="")
    return f"%2E{quoted[1:]}" if quoted.startswith(".") else quoted


def check_name(name: str) -> str:
    """Return the name of a robot or a fleet, or say why it cannot be one."""
    if not name.strip():
        raise InputError("a name cannot be empty")
    if not name.isprintable():
        raise InputError(f"the name {name[:80]!r} holds a character that cannot be printed")
    if len(quote_name(name)) > _MAX_QUOTED_LENGTH:
        raise InputError(f"the name {name[:40]!r}... is over {_MAX_QUOTED_LENGTH} bytes once percent-encoded")
    return name


@dataclass(frozen=True)
class Topics:
    fleet: str = DEFAULT_FLEET

    def __post_init__(self) -> None:
        check_name(self.fleet)

    @classmethod
    def of(cls, topic: str) -> "Topics | None":
        """The fleet's that this topic is among, or None if it is not ours."""
        root, _, rest = topic.partition("/")
        return cls(unquote(rest.partition("/")[0])) if root == _ROOT else None

    @property
    def announcement(self) -> str:
        """From the coordinator to every robot, retained."""
        return self._topic("run")

    @property
    def from_any_client(self) -> str:
        return self._topic("up/+")

    @property
    def to_any_client(self) -> str:
        return self._topic("down/+")

    def from_client(self, name: str) -> str:
        return self._topic(f"up/{quote_name(name)}")

    def to_client(self, name: str) -> str:
        return self._topic(f"down/{quote_name(name)}")

    def echo(self, username: str) -> str:
        """Where an account may talk to itself, which tests a broker without touching the run."""
        return self._topic(f"echo/{quote_name(username)}")

    def sender(self, topic: str) -> str | None:
        """Whose upward topic this is. Only one spelling counts, so no robot has two."""
        try:
            name = check_name(unquote(topic.rpartition("/")[2]))
        except InputError:
            return None
        return name if topic == self.from_client(name) else None

    def _topic(self, rest: str) -> str:
        return f"{_ROOT}/{quote_name(self.fleet)}/{rest}"
