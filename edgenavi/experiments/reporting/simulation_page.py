"""The page of a finished simulation."""

from pathlib import Path

from rich.filesize import decimal as size

from coordinator.records import RoundRecord
from coordinator.run import is_run, read_history, read_status
from edgenavi.experiments.reporting.charts import Series, chart_figure
from edgenavi.experiments.reporting.concerns import concern_section
from edgenavi.experiments.reporting.house_charts import Gain
from edgenavi.experiments.reporting.houses import gain_figure, layer_section
from edgenavi.experiments.reporting.markup import Element
from edgenavi.experiments.reporting.page import (
    counted,
    document,
    folded,
    note,
    privacy_fact,
    section,
    settings_section,
    side_by_side,
    table,
)
from edgenavi.experiments.reporting.rounds import bytes_figure, seconds_figure
from edgenavi.experiments.reporting.trajectories import trajectory_section
from edgenavi.experiments.simulation.summary import CURVE_EVERY, Metrics, Summary, read_summary
from shared.navigation.metrics import METRICS

_LABELS = {"ndtw": "nDTW", "exact": "Exact"}


def simulation_page(run: Path, data: Path | None) -> bytes:
    summary, history = read_summary(run), read_history(run) if is_run(run) else []
    settings, scores = summary.settings, _scores(summary)
    lead = (
        f"A simulation of {settings.method} in {counted(len(summary.houses), 'house')}: "
        f"{counted(summary.rounds, 'round')}, {settings.preset} preset, {summary.parameters:,} parameters, "
        f"seed {settings.seed}, model {summary.model_sha256[:12]}."
    )
    facts = {f"SR, {model}, {split}": f"{metrics['sr']:.1f}" for (model, split), metrics in scores.items()}
    privacy = privacy_fact(read_status(run).epsilon if is_run(run) else None)
    return document(
        run.resolve().name,
        lead,
        facts | {"sent up": size(summary.bytes_up), "sent down": size(summary.bytes_down)} | privacy,
        _results(scores),
        concern_section(history),
        _learning(summary),
        _houses(summary),
        layer_section([summary]),
        _cost(history),
        trajectory_section(run, summary, {"val_seen": "personal", "val_unseen": "global"}, data),
        settings_section(settings, summary.versions),
    )


def curves(summary: Summary) -> list[Series]:
    return [
        Series("global model", "grey", [(point.round, point.global_sr) for point in summary.curve]),
        Series("personal models", "blue", [(point.round, point.personal_sr) for point in summary.curve]),
    ]


def _scores(summary: Summary) -> dict[tuple[str, str], Metrics]:
    models = {"personal": summary.personal, "global": summary.global_}
    return {
        (m, split): row for m, splits in models.items() for split, row in splits.items() if row["episodes"]
    }


def _results(scores: dict[tuple[str, str], Metrics]) -> Element:
    if not scores:
        return section("Results", note("The data has no val_seen or val_unseen episodes to score."))
    names = (
        [*METRICS, "exact"] if all("exact" in row for row in scores.values()) else METRICS
    )  # older runs lack it
    header = ["Model", "Split", "Episodes", *(_LABELS.get(name, name.upper()) for name in names)]
    rows = (
        [*key, f"{row['episodes']:,}", *(f"{row[name]:.{2 if name == 'ne' else 1}f}" for name in names)]
        for key, row in scores.items()
    )
    return section(
        "Results",
        note("A personal model is scored in its own house. NE and TL are in metres, the rest in percent."),
        table([header, *rows], words=(0, 1)),
    )


def _learning(summary: Summary) -> Element | None:
    if not summary.curve:
        return None
    sent = {point.round: (point.bytes_up + point.bytes_down) / 1e6 for point in summary.curve}
    by_bytes = [
        each._replace(points=[(sent[int(r)], sr) for r, sr in each.points]) for each in curves(summary)
    ]
    return section(
        "Learning",
        note(
            f"Scored every {CURVE_EVERY} rounds. The results above come after one more local turn, "
            "so the personal score there can differ from the curve's end."
        ),
        side_by_side(
            chart_figure("val_seen SR by round", curves(summary)),
            chart_figure("val_seen SR by bytes", by_bytes, "MB sent, up and down"),
        ),
    )


def _houses(summary: Summary) -> Element | None:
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
        folded("As a table", table([header, *rows])),
    )


def _cost(history: list[RoundRecord]) -> Element | None:
    return section("Cost", side_by_side(bytes_figure(history), seconds_figure(history))) if history else None
