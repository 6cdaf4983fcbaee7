"""Reads JSON records, whether a file holds one array of them or one a line, and their typed fields.

The standard library parses them, since msgspec reports neither a fault's line nor a key that comes twice.
"""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

import msgspec
from rapidfuzz import fuzz
from typing_extensions import Self

from shared.errors import InputError
from shared.reading import MIB, open_text

MAX_JSON_BYTES = 2048 * MIB
MAX_NAME_LENGTH = 200
PROBLEMS_SHOWN = 5


class Problems(list[str]):
    """A list of what is wrong with some files. As a context manager it notes an InputError and carries on."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, InputError):
            self.extend(error.problems if isinstance(error, _SeveralProblems) else [str(error)])
        return isinstance(error, InputError)

    def raise_any(self) -> None:
        if self:
            raise _SeveralProblems(Problems(self))

    def first_lines(self) -> list[str]:
        rest = len(self) - PROBLEMS_SHOWN
        return self[:PROBLEMS_SHOWN] + [f"and {rest:,} more problems"] * (rest > 0)


class _SeveralProblems(InputError):
    def __init__(self, problems: Problems) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        return self.problems.first_lines()


@dataclass(frozen=True, slots=True)
class Record:
    """A JSON value that knows where it stands, so that each complaint about it can say so."""

    file: Path
    place: str
    value: Any

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.file}: {self.place}: {cause}")

    def has(self, key: str) -> bool:
        return isinstance(self.value, dict) and self.value.get(key) is not None

    def field(self, key: str) -> "Record":
        if not isinstance(self.value, dict):
            raise self._is_not("an object")
        if self.value.get(key) is None:
            raise self.error(f"{key!r} is missing")
        return Record(self.file, f"{self.place}, {key}", self.value[key])

    def optional(self, key: str) -> "Record | None":
        """Returns a field that may be left out. A misspelling of its key must not pass for its absence."""
        if self.has(key):
            return self.field(key)
        for other in self.value if isinstance(self.value, dict) else ():
            if other != key and is_slip_for(other[:50], key):
                raise self.error(f"there is no key {other!r}; did you mean {key!r}?")
        return None

    def items(self) -> list["Record"]:
        return [Record(self.file, f"{self.place}[{n}]", item) for n, item in enumerate(self.as_list())]

    def one_or_more(self) -> list["Record"]:
        """Returns a list's items, or a lone value as if it stood in one. Empty text is no value."""
        return self.items() if isinstance(self.value, list) else [self] * (self.value != "")

    def listed(self, key: str) -> list["Record"]:
        """Returns the values of a key that may be left out."""
        return self.field(key).one_or_more() if self.has(key) else []

    def as_list(self) -> list[Any]:
        if not isinstance(self.value, list):
            raise self._is_not("a list")
        return self.value

    def as_text(self) -> str:
        if not isinstance(self.value, str):
            raise self._is_not("text")
        if self.value.isascii():
            return self.value
        try:
            self.value.encode()
        except UnicodeEncodeError:
            raise self.error("holds half of a surrogate pair, which is no character") from None
        return unicodedata.normalize("NFC", self.value)

    def as_name(self) -> str:
        """Returns the value as an id. 7, 7.0 and "7" are the same one."""
        if type(self.value) is int or (type(self.value) is float and self.value.is_integer()):
            name = str(int(self.value))
        else:
            name = self.as_text().strip() if isinstance(self.value, str) else ""
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            raise self._is_not(f"an id: a whole number, or text of 1 to {MAX_NAME_LENGTH} characters")
        return name

    def as_number(self) -> float:
        try:
            if not isinstance(self.value, bool) and math.isfinite(number := float(self.value)):
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        raise self._is_not("a finite number such as 1.5")

    def as_flag(self) -> bool:
        try:
            value = self.value.strip() if isinstance(self.value, str) else self.value
            return msgspec.convert(value, bool, strict=False)
        except (msgspec.ValidationError, UnicodeEncodeError):
            raise self._is_not("true or false") from None

    def _is_not(self, expected: str) -> InputError:
        kinds: dict[type, str] = {list: "a list", dict: "an object"}
        found = kinds.get(type(self.value)) or json.dumps(self.value)
        return self.error(f"expected {expected}, found {found[:60]}{'...' * (len(found) > 60)}")


@lru_cache(maxsize=1024)  # a file's records repeat a few keys
def is_slip_for(written: str, key: str) -> bool:
    return fuzz.ratio(written.lower(), key) >= 85


def read_records(path: Path, problems: Problems) -> Iterator[Record]:
    """Yields the file's records. JSON Lines are streamed, and a bad line does not hide the lines after it."""
    count = 0
    with problems, open_text(path, MAX_JSON_BYTES) as text:
        for line, value in _values(path, text, problems):
            if isinstance(value, list):
                for item in value:
                    count += 1
                    yield Record(path, f"record {count}", item)
            else:
                count += 1
                yield Record(path, f"line {line}", value)


def _values(path: Path, text: TextIO, problems: Problems) -> Iterator[tuple[int, Any]]:
    lines = ((number, line) for number, line in enumerate(text, 1) if not line.isspace())
    number, first = next(lines, (1, ""))
    try:
        values = list(_decode_values(path, first, number))
    except InputError:
        yield from _decode_values(path, first + text.read(), number)  # one value spreads over many lines
        return
    yield from values
    for number, line in lines:
        with problems:
            yield from _decode_values(path, line.rstrip(), number)


_SPACE = re.compile(r"[\s\ufeff]*")  # joining files with `cat` leaves byte-order marks between values


def _decode_values(path: Path, text: str, line: int) -> Iterator[tuple[int, Any]]:
    """Yields each value with the line that it starts on. The text starts on this line of the file."""
    first_line, start, end = line, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"line {first_line + error.lineno - 1}, column {error.colno}"
            raise InputError(f"{path}: {place}: not valid JSON: {_cause(error)}") from None
        except RecursionError:
            raise InputError(f"{path}: line {line}: nested hundreds of levels deep") from None
        except ValueError as error:
            raise InputError(f"{path}: from line {line}: {str(error).partition(';')[0]}") from None
        yield line, value


def _cause(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[max(error.pos - 200, 0) : error.pos], error.doc[error.pos : error.pos + 20]
    if not rest or (error.msg.startswith("Unterminated") and '"' not in error.doc[error.pos + 1 :]):
        return "it is cut short"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if rest[0] in "]}" and before.rstrip().endswith(","):
        return f"a comma stands before {rest[0]!r}"
    return f"{error.msg[0].lower()}{error.msg[1:].removesuffix(' at')} at {rest!r}"


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"an object has the key {key[:60]!r} twice")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
