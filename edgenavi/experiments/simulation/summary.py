"""What a finished simulation keeps in RUN/summary.json."""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from shared.errors import InputError
from shared.migrations import migrate_record
from shared.settings.choices import as_record
from shared.settings.schema import Settings
from shared.storage import write_atomically
from shared.versioned import read_versioned

FILE_NAME = "summary.json"
VERSION = 1
CURVE_EVERY = 5  # rounds

Metrics = dict[str, int | float]  # `episodes`, then the means; `episodes` alone when it is 0


class CurvePoint(Struct, frozen=True, kw_only=True):
    """val_seen after a round. A house's personal model is the one from its latest turn, or else G."""

    round: int
    global_sr: float
    personal_sr: float
    bytes_up: int  # so far
    bytes_down: int


class HouseSummary(Struct, frozen=True, kw_only=True):
    train_episodes: int
    turns: int
    kept: dict[str, int]  # by layer: the turns in which it was personal
    last_kept: tuple[str, ...]
    personal: Metrics  # val_seen, with the house's own model
    global_: Metrics = field(name="global")


class Summary(Struct, frozen=True, kw_only=True):
    version: int = VERSION
    data: str
    settings: Settings
    rounds: int
    model_sha256: str
    bytes_up: int
    bytes_down: int
    parameters: int
    seconds: float  # in rounds, without set-up, last turns and scoring
    personal: dict[str, Metrics]  # by split
    global_: dict[str, Metrics] = field(name="global")
    curve: list[CurvePoint]
    houses: dict[str, HouseSummary]
    versions: dict[str, str] = {}  # of the packages that ended the run

    def headline(self) -> dict[str, object]:
        """What `--json` prints."""
        keys = ("rounds", "model_sha256", "bytes_up", "bytes_down", "parameters", "personal", "global")
        everything = msgspec.to_builtins(self)
        return {key: everything[key] for key in keys}


def results_file(run: Path, model: str, split: str) -> Path:
    """The trajectories of the `personal` or `global` models."""
    return run / "results" / f"{model}_{split}.json"


def has_summary(run: Path) -> bool:
    return (run / FILE_NAME).exists()


def write_summary(run: Path, summary: Summary) -> None:
    run.mkdir(parents=True, exist_ok=True)
    write_atomically(run / FILE_NAME, msgspec.json.format(msgspec.json.encode(as_record(summary))))


def read_summary(run: Path) -> Summary:
    path = run / FILE_NAME
    if not path.exists():
        raise InputError(f"{run}: has no {FILE_NAME}, which `simulate` writes when it ends")
    return read_versioned(
        path, Summary, VERSION, "delete it, and run the same `simulate` again", migrate_record
    )
