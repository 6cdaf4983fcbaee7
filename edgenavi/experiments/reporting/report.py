"""Writes the page or the TensorBoard events of a folder that holds a run, a simulation or a comparison."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Literal

from rich.filesize import decimal as size

from coordinator.aggregation.concerns import concerns
from coordinator.records import RoundRecord
from coordinator.run import is_run, read_history, read_settings
from coordinator.status import Status, read_status
from edgenavi.experiments.comparison.table import Row, Table, display_tables, is_comparison, read_table
from edgenavi.experiments.reporting.charts import Series, byte_bars, line_figure, stacked_figure
from edgenavi.experiments.reporting.events import replayed_events
from edgenavi.experiments.reporting.houses import Gain, gain_figure, layer_section
from edgenavi.experiments.reporting.markup import (
    Element,
    collapsible,
    counted,
    document,
    note,
    section,
    side_by_side,
    table,
    tag,
)
from edgenavi.experiments.reporting.trajectories import missing_trajectories, trajectory_section
from edgenavi.experiments.simulation.summary import (
    CURVE_EVERY,
    Metrics,
    Summary,
    has_summary,
    mean_by_round,
    read_summary,
    results_file,
)
from shared.errors import InputError
from shared.navigation.metrics import METRICS
from shared.privacy.accounting import DELTA
from shared.settings.choices import flatten
from shared.settings.schema import Settings
from shared.storage import write_atomically
from shared.versions import describe_versions, installed_versions


def _kind_of(source: Path) -> Literal["simulation", "run", "comparison"]:
    if not source.is_dir():
        raise InputError(f"{source}: is not a folder; give the folder of a run or a comparison")
    if has_summary(source):
        return "simulation"
    if is_run(source):
        return "run"
    if is_comparison(source):
        return "comparison"
    if first := min(source.glob("*/seed-*"), default=None):
        raise InputError(
            f"{source}: has no table yet, which `compare` writes when it ends; "
            f"until then, report one of its runs, such as {first}"
        )
    raise InputError(f"{source}: is neither a run nor a comparison")


def write_page(source: Path, out: Path, data: Path | None = None) -> None:
    kind = _kind_of(source)
    _check_out(out)
    if kind == "run":
        page = fleet_page(source)
    else:
        page = (simulation_page if kind == "simulation" else comparison_page)(source, data)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, page)


def write_events(source: Path, out: Path) -> None:
    """Writes TensorBoard events into `out`, where each run of a comparison gets a folder of its own."""
    if _kind_of(source) != "comparison":
        _replay(source, out)
        return
    for name in sorted({name for row in read_table(source).rows for name in row.runs}):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{source}: its table names the run {name!r}, which is outside it")
        _replay(source / name, out / name)


def _check_out(out: Path) -> None:
    """Refuses to overwrite anything but a page, so that `--out RUN/summary.json` cannot cost a result."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder; --out names a file, such as {out / 'report.html'}")
    if out.suffix.lower() not in (".html", ".htm") and out.exists() and not _is_blank_or_page(out):
        raise InputError(f"{out}: exists and is not an HTML page, so it is kept; choose another --out")


def _is_blank_or_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(14) in (b"", b"<!DOCTYPE html")


def _replay(run: Path, out: Path) -> None:
    history = read_history(run) if is_run(run) else []
    curve = read_summary(run).curve if has_summary(run) else []
    with replayed_events(out) as events:
        for record in history:
            events.add_round(record)
        for point in curve:
            events.add_sr(point.round, "global", point.global_sr)
            events.add_sr(point.round, "personal", point.personal_sr)


_LABELS = {"ndtw": "nDTW", "exact": "Exact"}
_MOST_BAD_UPDATES = 100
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


def simulation_page(run: Path, data: Path | None) -> bytes:
    """Returns the page of a finished simulation."""
    summary, history = read_summary(run), read_history(run) if is_run(run) else []
    settings, scores = summary.settings, summary.scores()
    lead = (
        f"A simulation of {settings.method} in {counted(len(summary.houses), 'house')}: "
        f"{counted(summary.rounds, 'round')}, {settings.preset} preset, {summary.parameters:,} parameters, "
        f"seed {settings.seed}, model {summary.model_sha256[:12]}."
    )
    facts = {f"SR, {model}, {split}": f"{metrics['sr']:.1f}" for (model, split), metrics in scores.items()}
    privacy = _privacy_fact(read_status(run).epsilon if is_run(run) else None)
    return document(
        run.resolve().name,
        lead,
        facts | {"sent up": size(summary.bytes_up), "sent down": size(summary.bytes_down)} | privacy,
        _simulation_results(scores),
        _concern_section(history),
        _simulation_learning(summary),
        _simulation_houses(summary),
        layer_section([summary]),
        section("Cost", _round_costs(history)) if history else None,
        trajectory_section(run, summary, {"val_seen": "personal", "val_unseen": "global"}, data),
        _settings_section(settings, summary.versions),
    )


def _simulation_results(scores: dict[tuple[str, str], Metrics]) -> Element:
    if not scores:
        return section("Results", note("The data has no val_seen or val_unseen episodes to score."))
    has_exact = all("exact" in row for row in scores.values())  # Older summaries lack it.
    names = [*METRICS, "exact"] if has_exact else METRICS
    header = ["Model", "Split", "Episodes", *(_LABELS.get(name, name.upper()) for name in names)]
    rows = (
        [*key, f"{row['episodes']:,}", *(f"{row[name]:.{2 if name == 'ne' else 1}f}" for name in names)]
        for key, row in scores.items()
    )
    return section(
        "Results",
        note("A personal model is scored in its own house. NE and TL are in metres, the rest in percent."),
        table([header, *rows], text_columns=(0, 1)),
    )


def _simulation_learning(summary: Summary) -> Element | None:
    if not summary.curve:
        return None
    by_round = [
        Series("global model", "grey", [(point.round, point.global_sr) for point in summary.curve]),
        Series("personal models", "blue", [(point.round, point.personal_sr) for point in summary.curve]),
    ]
    explanation = (
        f"Scored every {CURVE_EVERY} rounds. The results above come after one more local turn, "
        "so the personal score there can differ from the curve's end."
    )
    return _learning_section(explanation, by_round, [_by_megabytes(each, [summary]) for each in by_round])


def _simulation_houses(summary: Summary) -> Element | None:
    gains = [
        Gain(scan, int(house.personal["episodes"]), house.global_["sr"], house.personal["sr"])
        for scan, house in summary.houses.items()
        if house.personal["episodes"]
    ]
    if not gains:
        return None
    cells = {
        g.house: [str(g.episodes), f"{g.before:.1f}", f"{g.after:.1f}", f"{g.points:+.1f}"] for g in gains
    }
    header = ["House", "Training episodes", "Turns", "val_seen episodes", "Global SR", "Personal SR", "Gain"]
    rows = (
        [scan, f"{house.train_episodes:,}", str(house.turns), *cells.get(scan, ["0", "", "", ""])]
        for scan, house in summary.houses.items()
    )
    return section(
        "Houses",
        gain_figure(gains, "the global model", "the personal model"),
        collapsible("As a table", table([header, *rows])),
    )


def fleet_page(run: Path) -> bytes:
    """Returns the page of a run that has no summary: one of real robots, or an unfinished simulation."""
    settings, status, history = read_settings(run), read_status(run), read_history(run)
    state = f"{status.state} ({status.reason})" if status.reason else status.state
    lead = (
        f"A run of {settings.method}, {settings.preset} preset, model {status.model_sha256[:12]}: {state}. "
        "The coordinator sees no episodes, so it has only the scores that robots share."
    )
    facts = {
        "rounds closed": f"{status.round:,}" + (f" of {status.rounds:,}" if status.rounds else ""),
        "robots": f"{len(status.clients):,}",
        "updates included": f"{sum(client.included for client in status.clients):,}",
        "sent up": size(status.bytes_up),
        "sent down": size(status.bytes_down),
    } | _privacy_fact(status.epsilon)
    if status.sr is not None:
        facts["success at home"] = f"{status.sr:.1f}%"
    sections = _concern_section(history), _rounds(history), _robots(status, history), _bad_updates(history)
    return document(
        run.resolve().name, lead, facts, *sections, _settings_section(settings, installed_versions())
    )


def _rounds(history: Sequence[RoundRecord]) -> Element:
    if not history:
        return section("Rounds", note("No round has closed yet."))
    outcomes = [
        Series("included", "pale", [(record.round, len(record.included)) for record in history]),
        Series("refused", "red", [(record.round, len(record.refused)) for record in history]),
        Series("missing", "orange", [(record.round, len(record.missing)) for record in history]),
    ]
    return section("Rounds", stacked_figure("Robots in each round's cohort", outcomes), _round_costs(history))


def _robots(status: Status, history: Sequence[RoundRecord]) -> Element:
    if not status.clients:
        return section("Robots", note("No robot has joined yet."))
    tallies = [
        Counter(name for record in history for name in getattr(record, group))
        for group in ("cohort", "included", "refused", "missing")
    ]
    header = ["Robot", "Activity", "Drawn", "Included", "Refused", "Missing", "Up", "Down", "Note"]
    rows = (
        [
            c.name,
            c.activity,
            *(f"{t[c.name]:,}" for t in tallies),
            size(c.bytes_up),
            size(c.bytes_down),
            c.reason,
        ]
        for c in status.clients
    )
    return section(
        "Robots",
        note("The rounds above in which each robot was drawn into the cohort, and how they ended for it."),
        table([header, *rows], text_columns=(0, 1, 8)),
    )


def _bad_updates(history: Sequence[RoundRecord]) -> Element | None:
    rows = [
        [str(record.round), name, outcome, reason]
        for record in reversed(history)
        for outcome, reasons in (("refused", record.refused), ("bounded", record.bounded))
        for name, reason in reasons.items()
    ]
    if not rows:
        return None
    shown = f" The latest {_MOST_BAD_UPDATES} are listed." if len(rows) > _MOST_BAD_UPDATES else ""
    return section(
        "Bad updates",
        note(f"{counted(len(rows), 'update')}. A bounded one was taken, but counted for less.{shown}"),
        table([["Round", "Robot", "Outcome", "Reason"], *rows[:_MOST_BAD_UPDATES]], text_columns=range(4)),
    )


def comparison_page(folder: Path, data: Path | None) -> bytes:
    """Returns the page of a comparison.

    Only the personal layers, the trajectories and the curves by bytes need the runs' own folders. The rest
    comes from the comparison's table.
    """
    comparison = read_table(folder)
    settings = comparison.settings
    names = {name for row in comparison.rows for name in row.runs}
    runs = {name: read_summary(folder / name) for name in names if has_summary(folder / name)}
    featured = next((row for row in comparison.rows if row.method == "pfednavi"), comparison.rows[-1])
    lead = (
        f"A comparison of {counted(len(comparison.rows), 'method')} in {counted(len(names), 'run')}: "
        f"{counted(settings.federation.rounds, 'round')} each, {settings.preset} preset. "
        "SR is on val_seen."
    )
    sent = {row.method: (row.bytes_up, row.bytes_down) for row in comparison.rows}
    return document(
        folder.resolve().name,
        lead,
        {f"SR, {row.method}": f"{row.val_seen['sr'].mean:.1f}" for row in comparison.rows},
        _comparison_results(comparison),
        _comparison_learning(comparison, runs),
        _comparison_houses(comparison, featured),
        layer_section([runs[name] for name in featured.runs if name in runs]),
        section("Cost", byte_bars("Bytes in a run, the mean over seeds", sent)),
        _comparison_trajectories(folder, featured, runs, data),
        _settings_section(settings, comparison.versions, without=("method", "seed")),
    )


def _comparison_results(comparison: Table) -> Element:
    tables = (
        [tag("h3", title), table(rows, text_columns=(0, 1) if "Model" in rows[0] else (0,))]
        for title, rows in display_tables(comparison).items()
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


def _comparison_learning(comparison: Table, runs: Runs) -> Element | None:
    others = cycle(_OTHER_COLOURS)
    by_round, by_bytes = [], []
    for row in (row for row in comparison.rows if row.curve):
        series = Series(row.method, _COLOURS.get(row.method) or next(others), row.curve)
        by_round.append(series)
        summaries = [runs[name] for name in row.runs if name in runs]
        # Neither of these methods federates, so their bytes say nothing about a fleet's.
        if any(summary.curve for summary in summaries) and row.method not in ("central", "local"):
            by_bytes.append(_by_megabytes(series, summaries))
    explanation = "Means over seeds, of the models named in the results table. The curves are not smoothed."
    return _learning_section(explanation, by_round, by_bytes, comparison.target_sr) if by_round else None


def _comparison_houses(comparison: Table, featured: Row) -> Element:
    others = [row for row in comparison.rows if row is not featured]
    baselines = [row for row in others if row.method in ("fedavg", "no-layers")] or others[:1]
    figures = (
        gain_figure(
            (Gain(scan, h.episodes, row.houses[scan].sr, h.sr) for scan, h in featured.houses.items()),
            row.method,
            featured.method,
        )
        for row in baselines
    )
    header = ["House", "Episodes", *(row.method for row in comparison.rows)]
    rows = (
        [scan, str(house.episodes), *(f"{row.houses[scan].sr:.1f}" for row in comparison.rows)]
        for scan, house in featured.houses.items()
    )
    return section("Houses", figures, collapsible("val_seen SR of every method", table([header, *rows])))


def _comparison_trajectories(folder: Path, featured: Row, runs: Runs, data: Path | None) -> Element:
    models = {"val_seen": featured.model} | ({"val_unseen": "global"} if featured.val_unseen else {})
    for name in featured.runs:
        if name in runs and results_file(folder / name, featured.model, "val_seen").exists():
            return trajectory_section(folder / name, runs[name], models, data)
    return missing_trajectories(f"no run of {featured.method} has its results folder on this machine")


def _concern_section(history: Sequence[RoundRecord]) -> Element | None:
    """Returns the list of robots whose updates often stood out, or None if there are none."""
    if not (named := concerns(history)):
        return None
    return section(
        "Robots to check",
        note("Their updates were often too large, or pointed against the rest. Look at their data first."),
        table([["Robot", "Why"], *map(list, named.items())], text_columns=(0, 1)),
    )


def _learning_section(
    explanation: str, by_round: Sequence[Series], by_bytes: Sequence[Series], target: float | None = None
) -> Element:
    figures = side_by_side(
        line_figure("val_seen SR by round", by_round, target=target),
        line_figure("val_seen SR by bytes", by_bytes, "MB sent, up and down") if by_bytes else None,
    )
    return section("Learning", note(explanation), figures)


def _by_megabytes(curve: Series, summaries: Sequence[Summary]) -> Series:
    """Returns the curve with each round replaced by the mean MB that the runs had sent by then."""
    sent = mean_by_round(summaries, lambda point: (point.bytes_up + point.bytes_down) / 1e6)
    return curve._replace(points=[(sent[int(r)], sr) for r, sr in curve.points if r in sent])


def _round_costs(history: Sequence[RoundRecord]) -> Element:
    down = Series("down", "grey", [(record.round, record.bytes_down / 1e6) for record in history])
    up = Series("up", "blue", [(record.round, record.bytes_up / 1e6) for record in history])
    seconds = Series("from opening to closing", "blue", [(each.round, each.seconds) for each in history])
    return side_by_side(
        line_figure("MB a round, all robots together", [down, up]), line_figure("Seconds a round", [seconds])
    )


def _settings_section(
    settings: Settings, versions: Mapping[str, str], without: Sequence[str] = ()
) -> Element:
    lines = (f"{key} = {value}" for key, value in flatten(settings).items() if key not in without)
    made_with = note(f"Versions: {describe_versions(versions)}.")
    return section("Settings", collapsible("All settings", tag("pre", "\n".join(lines))), made_with)


def _privacy_fact(epsilon: float | None) -> dict[str, str]:
    return {} if epsilon is None else {f"largest epsilon, at delta {DELTA:g}": f"{epsilon:,.2f}"}
