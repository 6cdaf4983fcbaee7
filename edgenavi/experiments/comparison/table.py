"""A comparison's results, as kept in DIR/results.json."""

from pathlib import Path

from msgspec import Struct

from shared.migrations import migrate_record
from shared.settings.schema import Settings
from shared.versioned import read_versioned

FILE_NAME = "results.json"
VERSION = 1
PAPER_METRICS = {"sr": "SR", "spl": "SPL", "osr": "OSR", "cls": "CLS", "ndtw": "nDTW", "ne": "NE"}


class Spread(Struct, frozen=True):
    mean: float
    sd: float | None  # the sample standard deviation over seeds; none for one seed


class HouseScore(Struct, frozen=True):
    episodes: int
    sr: float  # the mean over seeds


class Row(Struct, frozen=True, kw_only=True):
    method: str
    model: str  # which one is scored on val_seen: "personal" or "global"
    seeds: list[int]
    runs: list[str]  # folders, relative to the comparison's
    val_seen: dict[str, Spread]
    val_unseen: dict[str, Spread]  # always the global model; empty where the method trains none
    bytes_up: float  # the mean over seeds
    bytes_down: float
    curve: list[tuple[int, float]]  # rounds and val_seen SR, the mean over seeds
    rounds_to_target: int | None = None  # none if the smoothed curve never reaches it
    worst_tenth_sr: float  # the mean SR of the tenth of the houses where it is lowest
    houses: dict[str, HouseScore]


class Table(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    settings: Settings  # the method and the seed vary
    target_sr: float | None
    rows: list[Row]
    versions: dict[str, str] = {}  # of the packages that made the table; each run's summary has its own


def is_comparison(folder: Path) -> bool:
    return (folder / FILE_NAME).exists()


def read_table(folder: Path) -> Table:
    remedy = "run the same `compare` again to rewrite it"
    return read_versioned(folder / FILE_NAME, Table, VERSION, remedy, migrate_record)
