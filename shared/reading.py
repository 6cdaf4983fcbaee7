"""Reads text files as people save them: gzipped or not, with a byte-order mark, with any line ending."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from shared.errors import InputError

MIB = 2**20
MAX_TEXT_BYTES = 16 * MIB

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    with open_text(path, limit) as text:
        return text.read()


@contextmanager
def open_text(path: Path, limit: int) -> Iterator[TextIO]:
    """A stream whose lines end in "\\n". It refuses a file of more than `limit` bytes once unzipped."""
    try:
        with path.open("rb") as file:
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            content = _Bounded(cast(BinaryIO, gzip.GzipFile(fileobj=file) if zipped else file), path, limit)
            content.refuse_above(_stated_size(file, zipped))
            buffered = io.BufferedReader(content, MIB)
            head = buffered.peek(4)
            encoding = next((name for marks, name in _MARKS if head.startswith(marks)), "utf-8-sig")
            yield io.TextIOWrapper(buffered, encoding)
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
    """Size and time of the last change, which tell when a file must be read again."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    return status.st_size, status.st_mtime_ns


def _stated_size(file: BinaryIO, zipped: bool) -> int:
    """A lower bound on the content's size that costs no reading. gzip's trailer has it modulo 4 GiB."""
    size = os.fstat(file.fileno()).st_size
    if not zipped or size < 4:
        return size
    file.seek(-4, os.SEEK_END)
    stated = int.from_bytes(file.read(4), "little")
    file.seek(0)
    # Deflate shrinks by 1032 at most: a larger figure is the last bytes of a file that was cut short.
    return stated if stated <= 1032 * size else size


class _Bounded(io.RawIOBase):
    def __init__(self, content: BinaryIO, path: Path, limit: int) -> None:
        self._content, self._path, self._limit, self._count = content, path, limit, 0

    def refuse_above(self, size: int) -> None:
        if size > self._limit:
            raise InputError(
                f"{self._path}: holds more than the limit of {self._limit // MIB:,} MiB, or is damaged"
            )

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = self._content.read(len(buffer))
        self._count += len(data)
        self.refuse_above(self._count)
        buffer[: len(data)] = data
        return len(data)
