"""The shape of everything on the wire: one line of JSON, then raw bytes if there are any."""

from typing import TypeVar

import msgspec

Header = TypeVar("Header")


class MalformedError(ValueError):
    """The peer sent something that we cannot use. It never ends a run."""


def join_frame(header: object, *body: bytes | memoryview) -> bytes:
    line = msgspec.json.encode(header)
    return b"".join((line, b"\n", *body)) if body else line


def split_frame(frame: bytes, max_header_bytes: int) -> tuple[bytes, memoryview]:
    end = frame.find(b"\n", 0, max_header_bytes + 1)
    end = len(frame) if end < 0 else end
    if end > max_header_bytes:
        raise MalformedError(f"its header is over {max_header_bytes} bytes")
    return frame[:end], memoryview(frame)[end + 1 :]


def parse_header(decoder: msgspec.json.Decoder[Header], line: bytes) -> Header:
    try:
        return decoder.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise MalformedError(f"its header is not understood: {quoted(str(error))}") from error


def quoted(text: str) -> str:
    """Returns a peer's text, made short and harmless for a log or a terminal."""
    return repr(text[:160])
