"""Reads text files as people save them: gzipped or not, with a byte-order mark, with any line ending."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from shared.errors import InputError

MIB = 2**20
MAX_TEXT_BYTES = 16 * MIB

_MOST_SHRINKING = 1032  # deflate's


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    with open_text(path, limit) as text:
        return text.read()


@contextmanager
def open_text(path: Path, limit: int) -> Iterator[TextIO]:
    """Opens a text whose lines then end in "\\n".

    It refuses a file of more than `limit` bytes once unzipped.
    """
    try:
        with path.open("rb") as file:
            content = io.BufferedReader(_content(file, path, limit), MIB)
            yield io.TextIOWrapper(content, json.detect_encoding(content.peek(4)[:4]))
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 30, 0) : error.end + 10]
        raise InputError(f"{path}: not UTF-8 text near {near!r}; save it as UTF-8") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path}: the gzip data is damaged or cut short: {error}") from None
    except OSError as error:
        # The caller's own failures, such as a full disk while it writes, pass through here too.
        if error.filename != str(path):
            raise
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def file_stamp(path: Path) -> tuple[int, int]:
    """Returns a file's size and the time of its last change, which tell when it must be read again."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return status.st_size, status.st_mtime_ns


def _content(file: io.BufferedReader, path: Path, limit: int) -> "_Bounded":
    """Returns the unzipped bytes. A file that is too large is refused at once, and a pipe as it is read."""
    size = os.fstat(file.fileno()).st_size
    if not file.peek(2).startswith(b"\x1f\x8b"):
        plain = _Bounded(file, path, limit)
        plain.refuse_above(size)
        return plain
    if size * _MOST_SHRINKING > limit:
        trial = _Bounded(gzip.GzipFile(fileobj=file), path, limit)
        while trial.read(MIB):
            pass
        file.seek(0)
    return _Bounded(gzip.GzipFile(fileobj=file), path, limit)


class _Bounded(io.RawIOBase):
    def __init__(self, content: io.BufferedIOBase, path: Path, limit: int) -> None:
        self._content, self._path, self._limit, self._count = content, path, limit, 0

    def refuse_above(self, size: int) -> None:
        if size > self._limit:
            raise InputError(f"{self._path}: holds more than the limit of {self._limit // MIB:,} MiB")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._content.read(len(buffer))
        self._count += len(data)
        self.refuse_above(self._count)
        buffer[: len(data)] = data
        return len(data)
