"""A fleet's topics. Each robot has its own, so that a broker's ACL can confine it to them."""

from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote

from shared.errors import InputError

DEFAULT_FLEET = "default"
_MAX_QUOTED_LENGTH = 200  # This leaves room for a suffix within a file name's 255 bytes.


def quote_name(name: str) -> str:
    """Returns the name as a file name or user name: percent-encoded, and with no leading dot.

    Stored accounts and folders are found by this spelling, so it must not change.
    """
    quoted = quote(name, safe="")
    return f"%2E{quoted[1:]}" if quoted.startswith(".") else quoted


@lru_cache(maxsize=256)  # Every message needs the level of its fleet and of its robot.
def _topic_level(name: str) -> str:
    """Returns the name as one level of a topic. Dots are encoded too, since RabbitMQ reads one as a slash."""
    return quote(name, safe="").replace(".", "%2E")


def check_name(name: str) -> str:
    """Returns the name of a robot or a fleet, or raises an error that says why it cannot be one."""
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

    @property
    def announcement(self) -> str:
        """The topic of the coordinator's retained message to every robot."""
        return self._topic("run")

    @property
    def from_any_client(self) -> str:
        return self._topic("up/+")

    @property
    def to_any_client(self) -> str:
        return self._topic("down/+")

    def from_client(self, name: str) -> str:
        return self._topic(f"up/{_topic_level(name)}")

    def to_client(self, name: str) -> str:
        return self._topic(f"down/{_topic_level(name)}")

    def echo(self, username: str) -> str:
        """Returns the topic on which an account can send to itself, to test a broker during a run."""
        return self._topic(f"echo/{_topic_level(username)}")

    def sender(self, topic: str) -> str | None:
        """Returns the robot that sends on this topic, or None. Only one spelling of a name counts."""
        try:
            name = check_name(unquote(topic.rpartition("/")[2]))
        except InputError:
            return None
        return name if topic == self.from_client(name) else None

    def _topic(self, rest: str) -> str:
        return f"edgenavi/{_topic_level(self.fleet)}/{rest}"
