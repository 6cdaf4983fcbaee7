"""The page of a comparison. All but layers, trajectories and SR by bytes comes from its table alone."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from statistics import fmean

from edgenavi.experiments.comparison.table import Row, Table, read_table
from edgenavi.experiments.comparison.writing import display_tables
from edgenavi.experiments.reporting import page
from edgenavi.experiments.reporting.charts import Series, byte_bars, chart_figure
from edgenavi.experiments.reporting.house_charts import Gain
from edgenavi.experiments.reporting.houses import gain_figure, layer_section
from edgenavi.experiments.reporting.markup import Element, tag
from edgenavi.experiments.reporting.page import counted, folded, note, section, side_by_side
from edgenavi.experiments.reporting.trajectories import missing_trajectories, trajectory_section
from edgenavi.experiments.simulation.summary import Summary, has_summary, read_summary, results_file

_COLOURS = {
    "pfednavi": "blue",
    "fedavg": "orange",
    "no-layers": "green",
    "all-layers": "purple",
    "central": "black",
    "local": "grey",
}
_OTHER_COLOURS = ("red", "cyan", "brown")

Runs = Mapping[str, Summary]  # by folder


def comparison_page(folder: Path, data: Path | None) -> bytes:
    table = read_table(folder)
    names = {name for row in table.rows for name in row.runs}
    runs = {name: read_summary(folder / name) for name in names if has_summary(folder / name)}
    subject = next((row for row in table.rows if row.method == "pfednavi"), table.rows[-1])
    lead = (
        f"A comparison of {counted(len(table.rows), 'method')} in {counted(len(names), 'run')}: "
        f"{counted(table.settings.federation.rounds, 'round')} each, {table.settings.preset} preset. "
        "SR is on val_seen."
    )
    return page.document(
        folder.resolve().name,
        lead,
        {f"SR, {row.method}": f"{row.val_seen['sr'].mean:.1f}" for row in table.rows},
        _results(table),
        _learning(table, runs),
        _houses(table, subject),
        layer_section([runs[name] for name in subject.runs if name in runs]),
        _cost(table),
        _trajectories(folder, subject, runs, data),
        page.settings_section(table.settings, table.versions, without=("method", "seed")),
    )


def _results(table: Table) -> Element:
    tables = (
        [tag("h3", title), page.table(rows, words=(0, 1) if "Model" in rows[0] else (0,))]
        for title, rows in display_tables(table).items()
        if len(rows) > 1
    )
    return section(
        "Results",
        note(
            "Means over seeds, ± one sample standard deviation. NE is in metres, the other measures in "
            "percent. A personal model is scored in its own house; no-layers is fedavg after local training."
        ),
        tables,
    )


def _learning(table: Table, runs: Runs) -> Element | None:
    others = cycle(_OTHER_COLOURS)
    by_round, by_bytes = [], []
    for row in (row for row in table.rows if row.curve):
        series = Series(row.method, _COLOURS.get(row.method) or next(others), row.curve)
        by_round.append(series)
        sent = _megabytes([runs[name] for name in row.runs if name in runs])
        # Neither federates, so their bytes say nothing about a fleet's.
        if sent and row.method not in ("central", "local"):
            by_bytes.append(series._replace(points=[(sent[r], sr) for r, sr in row.curve if r in sent]))
    if not by_round:
        return None
    return section(
        "Learning",
        note("Means over seeds, of the models named in the results table. The curves are not smoothed."),
        side_by_side(
            chart_figure("val_seen SR by round", by_round, target=table.target_sr),
            chart_figure("val_seen SR by bytes", by_bytes, "MB sent, up and down") if by_bytes else None,
        ),
    )


def _megabytes(summaries: Sequence[Summary]) -> dict[int, float]:
    """Sent until each round, as the mean over the runs."""
    sent: dict[int, list[float]] = {}
    for point in (point for summary in summaries for point in summary.curve):
        sent.setdefault(point.round, []).append((point.bytes_up + point.bytes_down) / 1e6)
    return {number: fmean(each) for number, each in sent.items()}


def _houses(table: Table, subject: Row) -> Element:
    others = [row for row in table.rows if row is not subject]
    baselines = [row for row in others if row.method in ("fedavg", "no-layers")] or others[:1]
    figures = (
        gain_figure(
            (Gain(scan, h.episodes, row.houses[scan].sr, h.sr) for scan, h in subject.houses.items()),
            row.method,
            subject.method,
        )
        for row in baselines
    )
    header = ["House", "Episodes", *(row.method for row in table.rows)]
    rows = (
        [scan, str(house.episodes), *(f"{row.houses[scan].sr:.1f}" for row in table.rows)]
        for scan, house in subject.houses.items()
    )
    return section("Houses", figures, folded("val_seen SR of every method", page.table([header, *rows])))


def _cost(table: Table) -> Element:
    totals = {row.method: (row.bytes_up, row.bytes_down) for row in table.rows}
    return section("Cost", byte_bars("Bytes in a run, the mean over seeds", totals))


def _trajectories(folder: Path, subject: Row, runs: Runs, data: Path | None) -> Element:
    models = {"val_seen": subject.model} | ({"val_unseen": "global"} if subject.val_unseen else {})
    for name in subject.runs:
        if name in runs and results_file(folder / name, subject.model, "val_seen").exists():
            return trajectory_section(folder / name, runs[name], models, data)
    return missing_trajectories(f"no run of {subject.method} has its results folder on this machine")
