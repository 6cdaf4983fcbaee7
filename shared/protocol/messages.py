"""Every message. `docs/protocol.md` shows them in order.

A client reports what it is doing, and repeats the report until the coordinator answers. An answer carries
the report's ticket, so a late or repeated one is recognised. To be asked, the coordinator sends a poll.

The coordinator's messages carry its run's protocol. A client's mean the same in both protocols and carry 1,
so that any coordinator hears them.
"""

import re
import zlib
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from shared.protocol.capabilities import NEWEST_VERSION
from shared.protocol.framing import MalformedError, join_frame, parse_header, split_frame
from shared.settings.schedule import is_last_turn
from shared.settings.schema import Settings

MAX_MESSAGE_BYTES = 127_000  # With its topic, a message fits a broker's limit of 128 KB.
MAX_WANTED = 8
MAX_JOINED_BYTES = 487_000  # where the receiver asks for chunks to be joined
HEARTBEAT_SECONDS = 30.0
AWAY = "away"  # the state in the coordinator's will
_MAX_HEADER_BYTES = 16_384
_TICKETS_OF_A_PROCESS = 2**24

RunId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z|\A\Z")]  # empty until a client knows the run
Sha256 = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Whole = Annotated[int, Meta(ge=0, le=2**53)]
Capabilities = Annotated[tuple[Annotated[str, Meta(max_length=250)], ...], Meta(max_length=200)]
Activity = Literal["idle", "fetching", "training", "uploading", "declined", "finished", "left"]


class Blob(Struct, frozen=True):
    """Names bytes that travel in chunks."""

    sha256: Sha256
    size: Annotated[int, Meta(ge=1, le=2**53)]


class Seal(Struct, frozen=True):
    """The seed of a mask, which one key holder alone can read."""

    robot: Annotated[bytes, Meta(max_length=32)]  # the key that checks the signature
    box: Annotated[bytes, Meta(max_length=1000)]
    signature: Annotated[bytes, Meta(max_length=64)]


class Offer(Struct, frozen=True, omit_defaults=True):
    update: Blob
    episodes: int  # always 1 in a secure run
    seals: tuple[Seal, ...] = ()  # one for each of the run's key holders


class Health(Struct, frozen=True, omit_defaults=True):
    """Of the bundle that a robot keeps current. A robot that shares no score gives no episodes."""

    bundle_seconds: Whole  # since its model was exported
    successes: Whole = 0
    episodes: Whole = 0  # held out at home


class Message(Struct, frozen=True, kw_only=True, tag_field="type", tag=str.lower):
    protocol: int = 1
    run: RunId = ""
    round: Whole = 0


class Announcement(Message, frozen=True, kw_only=True):
    """The coordinator has connected or is `AWAY`, or the run's state changed. Every client reports."""

    state: str


class Poll(Message, frozen=True, kw_only=True):
    """Asks one client to report."""

    newcomer: Whole | None = None  # a ticket of a process that has just been heard under this name


class Report(Message, frozen=True, kw_only=True):
    ticket: Whole
    activity: Activity
    offer: Offer | None = None
    problem: Annotated[str, Meta(max_length=40)] = ""  # a key of `problems.PROBLEMS`
    capabilities: Capabilities = ()  # version 1 lists none
    lacks: Capabilities = ()  # why it has left
    unavailable: bool = False  # it has left only until it may train again
    revision: Annotated[str, Meta(max_length=32)] = ""  # in a continuous run: changes when its data does
    health: Health | None = None
    outlived: Whole | None = None  # answers a poll whose `newcomer` is another process


class Will(Message, frozen=True, kw_only=True):
    """Published for a client whose connection ended."""


class Answer(Message, frozen=True, kw_only=True):
    ticket: Whole


class Standby(Answer, frozen=True, kw_only=True):
    """The report was heard, and there is nothing new to do."""

    needs: Capabilities = ()  # the run's
    name_taken: bool = False  # by a process that was there first


class Invite(Answer, frozen=True, kw_only=True):
    """Take a turn from this model."""

    settings: Settings
    model: Blob
    included: Whole  # the latest round that included this client's update, or 0
    deflated: Blob | None = None  # what is fetched in place of `model`, in a run that compresses
    last: bool | None = None

    @property
    def download(self) -> Blob:
        return self.deflated or self.model

    @property
    def is_last(self) -> bool:
        return is_last_turn(self.settings, self.round, self.last)


class Receipt(Answer, frozen=True, kw_only=True):
    """Ends a turn. An update that is not refused is on the coordinator's disk."""

    refusal: str = ""


class Dismissal(Answer, frozen=True, kw_only=True):
    """The client's access was revoked."""


class Want(Message, frozen=True, kw_only=True):
    """The receiver of a blob grants a window: these chunks, in this order."""

    sha256: Sha256
    indices: Annotated[tuple[Whole, ...], Meta(max_length=MAX_WANTED)]  # whole chunks that hold the spans
    spans: Annotated[tuple[tuple[Whole, Whole], ...], Meta(max_length=MAX_WANTED)] = ()  # start and stop
    joined: bool = False  # spans that follow each other may come as one chunk


class Chunk(Message, frozen=True, kw_only=True):
    sha256: Sha256
    index: Whole
    offset: Whole | None = None  # in the blob, unless this is the whole chunk of that index
    data: bytes = b""  # travels after the header, whose `crc32` covers it
    crc32: Whole = 0


class Ask(Message, frozen=True, kw_only=True):
    """To a key holder: fetch this request, and answer it."""

    ticket: Whole
    request: Blob


class Reply(Answer, frozen=True, kw_only=True):
    """From a key holder: the response is there to be fetched."""

    response: Blob


FromKeyHolder = Reply | Want | Chunk
ToKeyHolder = Ask | Want | Chunk
FromClient = Report | Will | Want | Chunk
FromCoordinator = Announcement | Poll | Standby | Invite | Receipt | Dismissal | Want | Chunk


class _Versioned(Struct):
    protocol: int


class _Address(Struct):
    run: RunId
    round: Whole
    ticket: Whole


_Parsed = TypeVar("_Parsed", bound=Message)
_VERSIONED = msgspec.json.Decoder(_Versioned)
_ADDRESS = msgspec.json.Decoder(_Address)
_FROM_CLIENT: msgspec.json.Decoder[FromClient] = msgspec.json.Decoder(FromClient)
_FROM_COORDINATOR: msgspec.json.Decoder[FromCoordinator] = msgspec.json.Decoder(FromCoordinator)
_FROM_KEYHOLDER: msgspec.json.Decoder[FromKeyHolder] = msgspec.json.Decoder(FromKeyHolder)
_TO_KEYHOLDER: msgspec.json.Decoder[ToKeyHolder] = msgspec.json.Decoder(ToKeyHolder)


def is_same_process(ticket: int, other: int) -> bool:
    """A process counts its tickets up from a random one of 48 bits."""
    return abs(ticket - other) < _TICKETS_OF_A_PROCESS


def encode_message(message: Message) -> bytes:
    if not isinstance(message, Chunk):
        return join_frame(message)
    header = msgspec.structs.replace(message, data=b"", crc32=zlib.crc32(message.data))
    fields = msgspec.to_builtins(header)
    del fields["data"]
    if message.offset is None:
        del fields["offset"]
    return join_frame(fields, message.data)


def parse_from_client(payload: bytes) -> FromClient:
    return _parse(_FROM_CLIENT, payload)


def parse_from_keyholder(payload: bytes) -> FromKeyHolder:
    return _parse(_FROM_KEYHOLDER, payload)


def parse_to_keyholder(payload: bytes) -> ToKeyHolder:
    return _parse(_TO_KEYHOLDER, payload)


def parse_from_coordinator(payload: bytes) -> FromCoordinator:
    """An invitation with a setting that we cannot read becomes a standby that needs that setting."""
    try:
        return _parse(_FROM_COORDINATOR, payload)
    except MalformedError as error:
        if not (setting := re.search(r"`\$\.(settings[\w.]*)[^`]*`\Z", str(error.__cause__))):
            raise
    invite = parse_header(_ADDRESS, split_frame(payload, _MAX_HEADER_BYTES)[0])
    return Standby(run=invite.run, round=invite.round, ticket=invite.ticket, needs=(setting[1],))


def _parse(decoder: msgspec.json.Decoder[_Parsed], payload: bytes) -> _Parsed:
    if len(payload) > MAX_JOINED_BYTES:
        raise MalformedError(f"it has {len(payload)} bytes, over the limit of {MAX_JOINED_BYTES}")
    line, body = split_frame(payload, _MAX_HEADER_BYTES)
    if not 1 <= (version := parse_header(_VERSIONED, line).protocol) <= NEWEST_VERSION:
        raise MalformedError(f"it is of protocol {version}, and this release speaks up to {NEWEST_VERSION}")
    message = parse_header(decoder, line)
    if not isinstance(message, Chunk):
        return message
    if zlib.crc32(body) != message.crc32:
        raise MalformedError("a chunk does not match its checksum")
    return msgspec.structs.replace(message, data=bytes(body))
