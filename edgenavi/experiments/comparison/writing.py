"""A table as JSON, CSV and Markdown."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from edgenavi.experiments.comparison.table import FILE_NAME, PAPER_METRICS, Row, Spread, Table
from shared.storage import write_atomically

_SPLITS = ("val_seen", "val_unseen")


def write_table(folder: Path, table: Table) -> None:
    write_atomically(folder / FILE_NAME, msgspec.json.format(msgspec.json.encode(table)))
    write_atomically(folder / "results.md", _markdown(table).encode())
    write_atomically(folder / "results.csv", _csv(_result_records(table)))
    houses = [(r.method, scan, h.episodes, h.sr) for r in table.rows for scan, h in r.houses.items()]
    write_atomically(folder / "houses.csv", _csv([("method", "house", "episodes", "sr"), *houses]))
    curves = [(row.method, *point) for row in table.rows for point in row.curve]
    write_atomically(folder / "curves.csv", _csv([("method", "round", "sr"), *curves]))


def display_tables(table: Table) -> dict[str, list[list[str]]]:
    """By title, as text with the header first."""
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
    csv.writer(text).writerows([_inert(cell) for cell in record] for record in records)
    return text.getvalue().encode()


def _inert(cell: object) -> object:
    """A spreadsheet would run a house's name as a formula if it began like one."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell
