"""Scores taken while a simulation runs, appended to files so that a resumed run still has its curves."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from edgenavi.experiments.simulation.summary import VERSION

FILE_NAME = "scores.jsonl"


class Entry(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    round: int
    successes: dict[str, int]  # val_seen episodes that succeeded, by house
    personal: tuple[str, ...] = ()  # a client's personal layers in that round


def append(folder: Path, entry: Entry) -> None:
    # The newline comes first, so that a line cut short by a crash does not spoil the next.
    with (folder / FILE_NAME).open("ab") as file:
        file.write(b"\n" + msgspec.json.encode(entry))


def read(folder: Path) -> list[Entry]:
    """One entry a round, in order. A crash can cost the entry that was being taken."""
    path, entries = folder / FILE_NAME, {}
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(msgspec.DecodeError):
            entry = msgspec.json.decode(line, type=Entry)
            entries[entry.round] = entry
    return [entries[number] for number in sorted(entries)]
