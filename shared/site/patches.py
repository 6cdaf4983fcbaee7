"""Writes to a site's files, which other programs write too. Each write returns a patch that can undo it.

A map is replaced whole and atomically. A file of JSON lines is never replaced or shortened, since a logger
may hold it open or append at any moment: a record is added by one appending write, and deleted by overwriting
it with spaces, which join the line before it. The file stays valid JSON Lines.
"""

import gzip
import json
import os
import re
import stat
import time
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from shared.errors import ConflictError, StorageError
from shared.records import Problems, read_records
from shared.storage import cannot_write, write_atomically

_GAP = re.compile("(?:[ \t\r\n]|\xef\xbb\xbf)*")  # between values: white space and UTF-8's byte-order mark
_LINE = re.compile("[^\r\n]*")
_WAITS, _WAIT_SECONDS = 50, 0.02  # for another program to finish its line

Span = tuple[int, int]  # of bytes


@dataclass(frozen=True)
class Patch:
    """A change to a file: of the record at `offset`, or else of the whole file, where None means no file."""

    path: Path
    before: bytes | None
    after: bytes | None
    offset: int | None = None

    def inverse(self) -> "Patch":
        return Patch(self.path, self.after, self.before, self.offset)

    def fits(self) -> bool:
        """Whether the file holds what the patch would replace."""
        content = read_if_present(self.path)
        if self.offset is None or content is None:
            return content == self.before
        return content.startswith(self.before or b"", self.offset)

    def apply(self) -> "Patch":
        if self.after is None:
            self.path.unlink()
        elif self.offset is None:
            _replace(self.path, self.after)
        else:
            _overwrite(self.path, self.offset, self.after)
        return self


def read_if_present(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def write_file(path: Path, content: bytes) -> Patch:
    return Patch(path, read_if_present(path), content).apply()


def write_records(path: Path, records: Sequence[Any]) -> Patch:
    """Replaces the file, in the form that its name says: an array for .json, and gzip for .gz."""
    lines = list(map(_encode, records))
    is_array = path.name.lower().removesuffix(".gz").endswith(".json")
    content = b"[\n" + b",\n".join(lines) + b"\n]\n" if is_array else b"".join(line + b"\n" for line in lines)
    return write_file(path, gzip.compress(content) if path.suffix.lower() == ".gz" else content)


def append_record(path: Path, fields: dict[str, Any]) -> Patch:
    if not _holds_lines(path):
        return write_records(path, [*read_all(path), fields])
    line = _encode(fields)
    with _writing(path, "ab") as file:
        file.write(_line_break_needed(path) + line + b"\n")
        file.flush()
        return Patch(path, _blank(line), line, file.tell() - 1 - len(line))


def replace_record(path: Path, fields: Any, shorter: dict[str, Any] | None) -> list[Patch]:
    """Deletes the first record that has these fields, or puts a shorter one in its place."""
    if not _holds_lines(path):
        if fields not in (records := read_all(path)):
            raise ConflictError
        place = records.index(fields)
        return [write_records(path, [*records[:place], *[shorter] * bool(shorter), *records[place + 1 :]])]
    content = path.read_bytes()
    span = next(((a, b) for a, b in _objects(content) if _decode(content[a:b]) == fields), None)
    if span is None:
        raise ConflictError
    old = content[span[0] : span[1]]
    if shorter and len(new := _encode(shorter, separators=(",", ":"))) <= len(old):
        return [Patch(path, old, new.ljust(len(old)), span[0]).apply()]
    return [
        *([append_record(path, shorter)] if shorter else []),
        Patch(path, old, _blank(old), span[0]).apply(),
    ]


def ends_mid_line(path: Path) -> bool:
    """Whether the last line has no end yet and is no whole record, as while another program writes it."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 1))
        if file.read() in b"\r\n" or not _holds_lines(path):
            return False
    text = (content := path.read_bytes()).decode("latin-1")
    rest = text[max((end for _, end in _objects(content)), default=0) :]
    return not _GAP.fullmatch(rest.rpartition("\n")[2])


def _holds_lines(path: Path) -> bool:
    """Whether the file is UTF-8 with one object after another, rather than an array, gzip or UTF-16."""
    if not path.exists():
        return True
    content = path.read_bytes()
    is_utf8 = json.detect_encoding(content[:4]).startswith("utf-8")
    return is_utf8 and not content.removeprefix(BOM_UTF8).lstrip().startswith((b"[", b"\x1f\x8b"))


def _objects(content: bytes) -> Iterator[Span]:
    """Yields where each JSON object lies. A broken line is passed over."""
    text, decoder, end = content.decode("latin-1"), json.JSONDecoder(), 0  # one character for each byte
    while (start := _after(_GAP, text, end)) < len(text):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            value, end = None, _after(_LINE, text, start)
        if isinstance(value, dict):
            yield start, end


def _after(pattern: re.Pattern[str], text: str, start: int) -> int:
    return match.end() if (match := pattern.match(text, start)) else start


def _overwrite(path: Path, start: int, record: bytes) -> None:
    """Writes a record, or spaces, over bytes of the same length, and leaves each record a line of its own."""
    content, end = path.read_bytes(), start + len(record)
    first, last = len(content[:start].rstrip()), len(content) - len(content[end:].lstrip())
    before, after, is_first = content[first:start], content[end:last], content[:first] in (b"", BOM_UTF8)
    if record.isspace():
        before, after = (before, _blank(after)) if is_first else (_blank(before), after)
    else:
        before = before if is_first or not _is_blank(before) else before[:-1] + b"\n"
        after = after[:-1] + b"\n" if _is_blank(after) else after
    with _writing(path, "r+b") as file:
        file.seek(first)
        file.write(before + record + after)


def _blank(content: bytes) -> bytes:
    return b" " * len(content)


def _is_blank(gap: bytes) -> bool:
    """Whether there is a gap, and it has no line break."""
    return bool(gap) and not gap.strip(b" \t")


def _line_break_needed(path: Path) -> bytes:
    """Returns what must come before a new line. It waits while another program's line is half written."""
    for _ in range(_WAITS):
        if not ends_mid_line(path):
            last = path.read_bytes().removeprefix(BOM_UTF8).rstrip(b" ")[-1:]
            return b"" if last in b"\r\n" else b"\n"
        time.sleep(_WAIT_SECONDS)
    raise StorageError(
        f"{path}: its last line is cut short, so nothing was added; finish or delete that line"
    )


def read_all(path: Path) -> list[Any]:
    problems = Problems()
    records = [record.value for record in read_records(path, problems)]
    problems.raise_any()
    return records


def _encode(record: Any, separators: tuple[str, str] | None = None) -> bytes:
    return json.dumps(record, ensure_ascii=False, separators=separators).encode(errors="backslashreplace")


def _decode(record: bytes) -> Any:
    return json.loads(record.decode(errors="replace"))


def _replace(path: Path, content: bytes) -> None:
    """Replaces a user's file as an editor would: it follows a link, and keeps the permissions."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        mode = stat.S_IMODE(path.stat().st_mode)
        write_atomically(path.resolve(), content, mode=mode)
        path.chmod(mode)  # whatever the umask
    else:
        write_atomically(path, content)


@contextmanager
def _writing(path: Path, mode: str) -> Iterator[IO[bytes]]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        # The size may be the same, and the file system's clock too coarse for a reader to notice the write.
        with suppress(PermissionError):
            os.utime(path, ns=(time.time_ns(),) * 2)
    except OSError as error:
        raise cannot_write(path, error) from None
