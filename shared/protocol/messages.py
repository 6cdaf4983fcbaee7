"""The messages that coordinators, robots and key holders exchange. `docs/protocol.md` shows them in order.

A robot reports what it is doing, and repeats the report until the coordinator answers. An answer carries the
report's ticket, so a late or repeated answer is recognised. The coordinator asks for a report with a poll.

Everything on the wire is a *frame*: one line of JSON, and then raw bytes if there are any.

Every message carries `PROTOCOL`. Raise that number with any change that an earlier release would misread,
such as a new setting that robots must obey. Peers with different numbers do not work together.
"""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field
from msgspec.json import Decoder

from shared.settings.schema import Settings

PROTOCOL = 3
MAX_MESSAGE_BYTES = 127_000  # With its topic, a message fits a broker's limit of 128 KB.
MAX_JOINED_BYTES = 487_000  # the limit where the receiver asks for chunks to be joined
MAX_WANTED = 8  # spans in one `Want`
HEARTBEAT_SECONDS = 30.0
AWAY = "away"  # the state in the coordinator's will
_MAX_HEADER_BYTES = 16_384
_TICKETS_OF_A_PROCESS = 2**24

RunId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z|\A\Z")]  # empty until a robot knows the run
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Whole = Annotated[int, Meta(ge=0, le=2**53)]
Activity = Literal["idle", "unavailable", "fetching", "training", "uploading", "declined", "finished", "left"]

# Why a robot cannot take a turn. Only the key travels, since an error's own text may quote the robot's data.
Problem = Literal[
    "data",
    "features",
    "method",
    "agent",
    "pin",
    "name",
    "privacy",
    "budget",
    "install",
    "diverged",
    "storage",
    "error",
]
PROBLEMS: dict[str, str] = {
    "data": "it cannot train on its data with the run's settings",
    "features": "its features do not match the run's",
    "method": "it does not know the run's method",
    "agent": "it cannot train the run's agent with the run's options",
    "pin": "it pins a layer that the run's agent does not have",
    "name": "a second robot came with the same name, and was sent away",
    "privacy": "it does not accept the run's key holders or privacy settings",
    "budget": "its privacy budget does not cover another turn",
    "install": "its installation lacks something that the run needs",
    "diverged": "its training diverged",
    "storage": "it cannot store or read its state",
    "error": "its training failed",
}

# What is wrong at a robot that still takes part. Here too, only the key travels.
Fault = Literal["data_unreadable", "bundle_behind", "model_worse"]
FAULTS: dict[Fault, str] = {
    "data_unreadable": "it cannot read all of its data",
    "bundle_behind": "its bundle is behind, since an export failed",
    "model_worse": "it keeps its bundle, since the latest model does worse",
}


class MalformedError(ValueError):
    """The peer sent something that we cannot use. It never ends a run."""


class OtherProtocolError(MalformedError):
    """A message has another protocol number than ours, so nothing but its type can be read."""

    def __init__(self, protocol: int, message_type: str) -> None:
        super().__init__(f"it is of protocol {protocol}, and this release speaks {PROTOCOL}")
        self.protocol, self.message_type = protocol, message_type

    @property
    def is_peer_older(self) -> bool:
        return self.protocol < PROTOCOL

    def advice(self, peer: str, own: str) -> str:
        """Returns a sentence that says which side to upgrade, given what to call each side."""
        older = peer if self.is_peer_older else own
        return f"{peer} speaks protocol {self.protocol} and {own} speaks {PROTOCOL}, so upgrade {older}"


class Blob(Struct, frozen=True):
    """The name and size of bytes that travel in chunks."""

    sha256: Sha256
    size: Annotated[int, Meta(ge=1, le=2**53)]


class Seal(Struct, frozen=True):
    """The seed of a mask, encrypted so that one key holder alone can read it."""

    robot: Annotated[bytes, Meta(max_length=32)]  # the key that checks the signature
    box: Annotated[bytes, Meta(max_length=1000)]
    signature: Annotated[bytes, Meta(max_length=64)]


class Offer(Struct, frozen=True, omit_defaults=True):
    """An update that a robot has stored, and that the coordinator may fetch."""

    update: Blob
    episodes: int  # always 1 in a secure run
    seals: tuple[Seal, ...] = ()  # one for each of the run's key holders


class Health(Struct, frozen=True, omit_defaults=True):
    """The age and score of a robot's bundle, and its faults. One that shares no score gives no episodes."""

    bundle_seconds: Whole | None = None  # since its model was exported
    successes: Whole = 0
    episodes: Whole = 0  # demonstrations that the robot held out
    faults: frozenset[Fault] = frozenset()


class Message(Struct, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    protocol: int = PROTOCOL
    run: RunId = ""
    round: Whole = 0


class Announcement(Message, frozen=True, kw_only=True):
    """The coordinator has connected or is `AWAY`, or the run's state has changed. Every robot reports."""

    state: str


class Poll(Message, frozen=True, kw_only=True):
    """The coordinator asks one robot to report."""

    newcomer: Whole | None = None  # a ticket of a process that has just been heard under this name


class Report(Message, frozen=True, kw_only=True):
    """A robot says what it is doing."""

    ticket: Whole
    activity: Activity
    offer: Offer | None = None
    problem: Annotated[str, Meta(max_length=40)] = ""  # a key of `PROBLEMS`
    revision: Annotated[str, Meta(max_length=32)] = ""  # In a continuous run, it changes when the data does.
    health: Health = Health()
    outlived: Whole | None = None  # a poll's `newcomer`, if that is another process than this one


class Will(Message, frozen=True, kw_only=True):
    """A robot's connection has ended. The broker publishes this for it."""


class Answer(Message, frozen=True, kw_only=True):
    ticket: Whole


class Standby(Answer, frozen=True, kw_only=True):
    """The report was heard, and there is nothing new to do."""

    continuous: bool = False  # whether the run is, so that the robot is to report its `revision`
    name_taken: bool = False  # by a process that was there first


class Invite(Answer, frozen=True, kw_only=True):
    """The coordinator asks a robot to take a turn from this model."""

    settings: Settings
    model: Blob
    included: Whole  # the latest round that included this robot's update, or 0
    deflated: Blob | None = None  # what is fetched in place of `model`, in a run that compresses
    is_last: bool = field(default=False, name="last")  # A last turn uploads nothing.

    @property
    def download(self) -> Blob:
        return self.deflated or self.model


class Receipt(Answer, frozen=True, kw_only=True):
    """The turn is over. An update that is not refused is on the coordinator's disk."""

    refusal: str = ""


class Dismissal(Answer, frozen=True, kw_only=True):
    """The robot's access was revoked."""


class Want(Message, frozen=True, kw_only=True):
    """The receiver of a blob asks for these spans of it, in this order."""

    sha256: Sha256
    spans: Annotated[tuple[tuple[Whole, Whole], ...], Meta(max_length=MAX_WANTED)]  # start and stop, in bytes
    joined: bool = False  # Spans that follow each other may come as one chunk.


class Chunk(Message, frozen=True, kw_only=True):
    """A part of a blob, which starts `offset` bytes into it."""

    sha256: Sha256
    offset: Whole
    data: bytes = b""  # It travels after the header, whose `crc32` covers it.
    crc32: Whole = 0


class Ask(Message, frozen=True, kw_only=True):
    """The coordinator asks a key holder to fetch this request and answer it."""

    ticket: Whole
    request: Blob


class Reply(Answer, frozen=True, kw_only=True):
    """A key holder says that its response is ready to be fetched."""

    response: Blob


FromKeyHolder = Reply | Want | Chunk
ToKeyHolder = Ask | Want | Chunk
FromClient = Report | Will | Want | Chunk
FromCoordinator = Announcement | Poll | Standby | Invite | Receipt | Dismissal | Want | Chunk


class _Envelope(Struct):
    """The fields that mean the same in every protocol."""

    protocol: int
    type: str = ""


_Header = TypeVar("_Header")
_Parsed = TypeVar("_Parsed", bound=Message)
_ENVELOPE = Decoder(_Envelope)


def is_same_process(ticket: int, other: int) -> bool:
    """Returns whether one process issued both tickets. Each counts up from a random ticket of 48 bits."""
    return abs(ticket - other) < _TICKETS_OF_A_PROCESS


def join_frame(header: object, *body: bytes | memoryview) -> bytes:
    line = msgspec.json.encode(header)
    return b"".join((line, b"\n", *body)) if body else line


def split_frame(frame: bytes, max_header_bytes: int) -> tuple[bytes, memoryview]:
    end = frame.find(b"\n", 0, max_header_bytes + 1)
    end = len(frame) if end < 0 else end
    if end > max_header_bytes:
        raise MalformedError(f"its header is over {max_header_bytes} bytes")
    return frame[:end], memoryview(frame)[end + 1 :]


def parse_header(decoder: Decoder[_Header], line: bytes) -> _Header:
    try:
        return decoder.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedError(f"its header is not understood: {quoted(str(error))}") from error


def quoted(text: str) -> str:
    """Returns a peer's text, made short and harmless for a log or a terminal."""
    return repr(text[:160])


def encode_message(message: Message) -> bytes:
    if not isinstance(message, Chunk):
        return join_frame(message)
    header = msgspec.structs.replace(message, data=b"", crc32=zlib.crc32(message.data))
    fields = msgspec.to_builtins(header)
    del fields["data"]
    return join_frame(fields, message.data)


def _parse(decoder: Decoder[_Parsed], payload: bytes) -> _Parsed:
    if len(payload) > MAX_JOINED_BYTES:
        raise MalformedError(f"it has {len(payload)} bytes, over the limit of {MAX_JOINED_BYTES}")
    line, body = split_frame(payload, _MAX_HEADER_BYTES)
    if (envelope := parse_header(_ENVELOPE, line)).protocol != PROTOCOL:
        raise OtherProtocolError(envelope.protocol, envelope.type)
    message = parse_header(decoder, line)
    if not isinstance(message, Chunk):
        return message
    if zlib.crc32(body) != message.crc32:
        raise MalformedError("a chunk does not match its checksum")
    return msgspec.structs.replace(message, data=bytes(body))


parse_from_client: Callable[[bytes], FromClient] = partial(_parse, Decoder(FromClient))
parse_from_coordinator: Callable[[bytes], FromCoordinator] = partial(_parse, Decoder(FromCoordinator))
parse_from_keyholder: Callable[[bytes], FromKeyHolder] = partial(_parse, Decoder(FromKeyHolder))
parse_to_keyholder: Callable[[bytes], ToKeyHolder] = partial(_parse, Decoder(ToKeyHolder))
