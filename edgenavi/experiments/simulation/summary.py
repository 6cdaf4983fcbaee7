"""The files in which a simulation keeps its results.

While it runs, it appends scores to `scores.jsonl` in the run's folder and in each client's, so that a resumed
run still has its curves. When it ends, it writes RUN/summary.json.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import msgspec
from msgspec import Struct, field

from shared.errors import InputError
from shared.migrations import migrate_record
from shared.settings.choices import as_record
from shared.settings.schema import Settings
from shared.storage import write_atomically
from shared.stored_files import read_versioned

FILE_NAME = "summary.json"
SCORES_FILE = "scores.jsonl"
VERSION = 1
CURVE_EVERY = 5  # rounds

Metrics = dict[str, int | float]  # `episodes`, then the means; `episodes` alone when it is 0


class RoundScore(Struct, frozen=True, kw_only=True):
    """One line of `scores.jsonl`: the scores of the global model, or of a client's own, after a round."""

    version: int = VERSION
    round: int
    successes: dict[str, int]  # val_seen episodes that succeeded, by house
    personal: tuple[str, ...] = ()  # a client's personal layers in that round


class CurvePoint(Struct, frozen=True, kw_only=True):
    """The SR on val_seen after a round.

    A house's personal model is the one from its latest turn, or the global model if it has had none.
    """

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
    shares_words: bool = True  # robots trained on their true words, and sent the word layers

    def scores(self) -> dict[tuple[str, str], Metrics]:
        """Returns the metrics by model and split, without the splits that have no episodes."""
        models = {"personal": self.personal, "global": self.global_}
        return {
            (model, split): metrics
            for model, splits in models.items()
            for split, metrics in splits.items()
            if metrics["episodes"]
        }

    def headline(self) -> dict[str, object]:
        """Returns the keys that `--json` prints."""
        keys = ("rounds", "model_sha256", "bytes_up", "bytes_down", "parameters", "personal", "global")
        everything = msgspec.to_builtins(self)
        return {key: everything[key] for key in keys}


def mean_by_round(summaries: Iterable[Summary], value: Callable[[CurvePoint], float]) -> dict[int, float]:
    """Returns the mean of `value` over the runs, for each round of their curves, in order."""
    values: dict[int, list[float]] = {}
    for summary in summaries:
        for point in summary.curve:
            values.setdefault(point.round, []).append(value(point))
    return {number: fmean(values[number]) for number in sorted(values)}


def results_file(run: Path, model: str, split: str) -> Path:
    """Returns the path of the `personal` or the `global` models' trajectories on a split."""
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


def append_score(folder: Path, entry: RoundScore) -> None:
    # The newline comes first, so that a line cut short by a crash does not spoil the next.
    with (folder / SCORES_FILE).open("ab") as file:
        file.write(b"\n" + msgspec.json.encode(entry))


def read_scores(folder: Path) -> list[RoundScore]:
    """Returns the latest entry of each round, in order. A line that a crash cut short is skipped."""
    path, entries = folder / SCORES_FILE, {}
    for line in path.read_bytes().splitlines() if path.exists() else []:
        with suppress(msgspec.DecodeError):
            entry = msgspec.json.decode(line, type=RoundScore)
            entries[entry.round] = entry
    return [entries[number] for number in sorted(entries)]
