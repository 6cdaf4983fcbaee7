"""A comparison's table: how it is computed from runs' summaries, and kept as JSON, CSV and Markdown."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edgenavi.experiments.simulation.summary import Metrics, Summary, mean_by_round
from shared.migrations import migrate_record
from shared.settings.choices import as_record
from shared.settings.schema import Settings
from shared.storage import write_atomically
from shared.stored_files import read_versioned
from shared.versions import installed_versions

FILE_NAME = "results.json"
VERSION = 1
PAPER_METRICS = {"sr": "SR", "spl": "SPL", "osr": "OSR", "cls": "CLS", "ndtw": "nDTW", "ne": "NE"}
_SPLITS = ("val_seen", "val_unseen")
_ORDER = ("central", "local", "fedavg", "no-layers", "all-layers", "pfednavi")
_POINTS_AVERAGED = 3

Curve = Sequence[tuple[int, float]]  # rounds, and the SR after each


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


def tabulate(settings: Settings, runs: Mapping[str, Summary], target_sr: float | None = None) -> Table:
    """Returns the table of `runs`, which are keyed by folder.

    FedAvg's runs give two rows, since their fine-tuned models are the method `no-layers`.
    """
    by_method: dict[str, dict[str, Summary]] = {}
    for folder, summary in sorted(runs.items(), key=lambda run: run[1].settings.seed):
        method = summary.settings.method
        for label in ("fedavg", "no-layers") if method == "fedavg" else (method,):
            by_method.setdefault(label, {})[folder] = summary
    methods = sorted(
        by_method, key=lambda name: (_ORDER.index(name) if name in _ORDER else len(_ORDER), name)
    )
    rows = [_row(method, by_method[method]) for method in methods]
    if target_sr is None:
        target_sr = _default_target(rows)
    if target_sr is not None:
        rows = [replace(row, rounds_to_target=rounds_to_reach(row.curve, target_sr)) for row in rows]
    return Table(settings=settings, target_sr=target_sr, rows=rows, versions=installed_versions())


def smoothed(curve: Curve) -> list[tuple[int, float]]:
    """Returns the curve from its third point on, with each point averaged with the two before it."""
    return [
        (curve[end - 1][0], fmean(sr for _, sr in curve[end - _POINTS_AVERAGED : end]))
        for end in range(_POINTS_AVERAGED, len(curve) + 1)
    ]


def rounds_to_reach(curve: Curve, target_sr: float) -> int | None:
    return next((rounds for rounds, sr in smoothed(curve) if sr >= target_sr), None)


def _default_target(rows: Sequence[Row]) -> float | None:
    """Returns the SR at which FedAvg's smoothed curve ends, or without FedAvg the lowest such end."""
    ends = {row.method: points[-1][1] for row in rows if (points := smoothed(row.curve))}
    return ends.get("fedavg", min(ends.values(), default=None))


def _row(method: str, runs: Mapping[str, Summary]) -> Row:
    summaries, is_global = list(runs.values()), method == "fedavg"
    curve = mean_by_round(summaries, lambda point: point.global_sr if is_global else point.personal_sr)
    houses = {}
    for scan in summaries[0].houses:
        scores = [s.houses[scan].global_ if is_global else s.houses[scan].personal for s in summaries]
        if scores[0]["episodes"]:
            houses[scan] = HouseScore(int(scores[0]["episodes"]), fmean(each["sr"] for each in scores))
    lowest_first = sorted(house.sr for house in houses.values())
    return Row(
        method=method,
        model="global" if is_global else "personal",
        seeds=[summary.settings.seed for summary in summaries],
        runs=list(runs),
        val_seen=_spreads([(s.global_ if is_global else s.personal)["val_seen"] for s in summaries]),
        val_unseen={} if method == "local" else _spreads([s.global_["val_unseen"] for s in summaries]),
        bytes_up=fmean(summary.bytes_up for summary in summaries),
        bytes_down=fmean(summary.bytes_down for summary in summaries),
        curve=list(curve.items()),
        worst_tenth_sr=fmean(lowest_first[: math.ceil(len(lowest_first) / 10)]),
        houses=houses,
    )


def _spreads(by_seed: Sequence[Metrics]) -> dict[str, Spread]:
    if not by_seed[0]["episodes"]:
        return {}
    values = {metric: [each[metric] for each in by_seed] for metric in PAPER_METRICS}
    return {
        metric: Spread(fmean(each), stdev(each) if len(each) > 1 else None) for metric, each in values.items()
    }


def write_table(folder: Path, table: Table) -> None:
    write_atomically(folder / FILE_NAME, msgspec.json.format(msgspec.json.encode(as_record(table))))
    write_atomically(folder / "results.md", _markdown(table).encode())
    write_atomically(folder / "results.csv", _csv(_result_records(table)))
    houses = [(r.method, scan, h.episodes, h.sr) for r in table.rows for scan, h in r.houses.items()]
    write_atomically(folder / "houses.csv", _csv([("method", "house", "episodes", "sr"), *houses]))
    curves = [(row.method, *point) for row in table.rows for point in row.curve]
    write_atomically(folder / "curves.csv", _csv([("method", "round", "sr"), *curves]))


def display_tables(table: Table) -> dict[str, list[list[str]]]:
    """Returns the tables that people read, by title. Each is rows of text, with its header first."""
    names = list(PAPER_METRICS.values())
    target = "target" if table.target_sr is None else f"SR {table.target_sr:.1f}"
    return {
        "val_seen": [
            ["Method", "Model", "Seeds", *names],
            *([r.method, r.model, str(len(r.seeds)), *_cells(r.val_seen)] for r in table.rows),
        ],
        "val_unseen, global model": [
            ["Method", *names],
            *(
                [r.method, *_cells(r.val_unseen)]
                for r in table.rows
                if r.val_unseen and r.method != "no-layers"
            ),
        ],
        "Cost and fairness": [
            ["Method", f"Rounds to {target}", "MB up", "MB down", "SR in the worst tenth of houses"],
            *map(_cost_cells, table.rows),
        ],
    }


def _cells(spreads: dict[str, Spread]) -> list[str]:
    cells = []
    for metric, spread in spreads.items():
        digits = 2 if metric == "ne" else 1
        cells.append(
            f"{spread.mean:.{digits}f}" + ("" if spread.sd is None else f" ± {spread.sd:.{digits}f}")
        )
    return cells


def _cost_cells(row: Row) -> list[str]:
    megabytes = (f"{count / 1e6:.0f}" for count in (row.bytes_up, row.bytes_down))
    return [row.method, str(row.rounds_to_target or "not reached"), *megabytes, f"{row.worst_tenth_sr:.1f}"]


def _markdown(table: Table) -> str:
    lines = ["Means over seeds, ± one sample standard deviation. NE is in metres, the rest in percent."]
    for title, (header, *rows) in display_tables(table).items():
        lines += ["", f"## {title}", ""]
        lines += [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
    return "\n".join(lines) + "\n"


def _result_records(table: Table) -> list[Sequence[object]]:
    plain = ("bytes_up", "bytes_down", "rounds_to_target", "worst_tenth_sr")
    columns = [
        (split, metric, part) for split in _SPLITS for metric in PAPER_METRICS for part in ("mean", "sd")
    ]
    records: list[Sequence[object]] = [["method", "model", "seeds", *map("_".join, columns), *plain]]
    for row in table.rows:
        spreads = [getattr(getattr(row, split).get(metric), part, None) for split, metric, part in columns]
        records.append([row.method, row.model, len(row.seeds), *spreads, *(getattr(row, p) for p in plain)])
    return records


def _csv(records: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([_escape_formula(cell) for cell in record] for record in records)
    return text.getvalue().encode()


def _escape_formula(cell: object) -> object:
    """Returns the cell, after a quotation mark if a spreadsheet would otherwise run it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
