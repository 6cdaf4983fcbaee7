"""`edgenavi demo` and `simulate`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from edgenavi.cli.options import (
    Cluster,
    CredentialsFile,
    Data,
    Device,
    FillPaths,
    Json,
    Language,
    Scans,
    TensorBoard,
    split_commas,
)
from edgenavi.cli.output import print_json, print_line, print_metrics, print_table, round_bars
from edgenavi.cli.settings_options import SettingsFlags, with_settings_flags
from shared.errors import require_extra

if TYPE_CHECKING:
    from edgenavi.experiments.simulation.experiment import Experiment
    from edgenavi.experiments.simulation.summary import Metrics, Summary

app = typer.Typer()


@app.command(epilog="Example: edgenavi demo --out runs/demo")
def demo(
    out: Annotated[Path, Option(metavar="RUN", help="Where to keep the run.")] = Path("runs/demo"),
    json: Json = False,
) -> None:
    """Train six robots in generated houses, export their policies and run them."""
    require_extra("train", "torch", "onnx")
    from edgenavi.experiments.simulation.demo import SETTINGS, run_demo

    with round_bars(SETTINGS.federation.rounds) as show:
        summary, onnx, random = run_demo(out, partial(show, "Rounds"))
    if json:
        kept = {scan: house.last_kept for scan, house in summary.houses.items()}
        extra = {"onnx": {"val_seen": onnx}, "random": {"val_seen": random}, "personal_layers": kept}
        print_json(summary.headline() | extra)
        return
    rows = (
        (scan, house.personal["sr"], house.global_["sr"], ", ".join(house.last_kept) or "none")
        for scan, house in summary.houses.items()
    )
    print_table("Robots", ("house", "own SR", "global SR", "layers kept on the robot"), rows)
    _print_summary(out, summary, {"ONNX bundles, val_seen": onnx, "random agent, val_seen": random})


@app.command(epilog="Example: edgenavi simulate --data r2r --out runs/pfednavi")
@with_settings_flags
def simulate(
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="Where to keep the run. One that was cut off goes on.")],
    flags: SettingsFlags,
    scans: Scans = None,
    language: Language = None,
    fill_paths: FillPaths = False,
    secure: Annotated[bool, Option("--secure", help="Sum securely, with a key holder of its own.")] = False,
    broker: Annotated[str | None, Option(metavar="URL", help="Use this broker, not an embedded one.")] = None,
    credentials: CredentialsFile = None,
    cluster: Cluster = None,
    device: Device = "cpu",
    tensorboard: TensorBoard = None,
    json: Json = False,
) -> None:
    """Train a fleet with a client for each house, and score it."""
    require_extra("train", "torch")
    from edgenavi.experiments.simulation.fleet import simulate as run_fleet

    experiment = experiment_from_flags(
        data, out, flags, scans, language, fill_paths, device, broker, credentials, tensorboard, secure
    )
    with round_bars(experiment.settings.federation.rounds) as show:
        summary = run_fleet(experiment, cluster, partial(show, "Rounds"))
    if json:
        print_json(summary.headline())
    else:
        _print_summary(out, summary, {})


def experiment_from_flags(
    data: Path,
    out: Path,
    flags: SettingsFlags,
    scans: str | None,
    language: str | None,
    fill_paths: bool,
    device: str,
    broker: str | None = None,
    credentials: Path | None = None,
    tensorboard: Path | None = None,
    secure: bool = False,
) -> "Experiment":
    from edgenavi.experiments.simulation.experiment import Experiment, stored_defaults

    def absolute(path: Path | None) -> str | None:
        return str(path.absolute()) if path else None

    return Experiment(
        data=str(data.absolute()),
        out=str(out.absolute()),
        settings=flags.settings(defaults=stored_defaults(out)),
        scans=tuple(split_commas(scans)),
        languages=tuple(split_commas(language)),
        fill_paths=fill_paths,
        feature_file=absolute(flags.feature_file),
        device=device,
        broker=broker,
        credentials_file=absolute(credentials),
        events_folder=absolute(tensorboard),
        secure=secure,
    )


def _print_summary(out: Path, summary: "Summary", more: "dict[str, Metrics]") -> None:
    models = {"personal": summary.personal, "global": summary.global_}
    rows = {f"{model}, {split}": row for model, splits in models.items() for split, row in splits.items()}
    if rows := {label: row for label, row in (rows | more).items() if row["episodes"]}:
        print_metrics("Held-out episodes", rows)
    print_line(
        f"{summary.rounds} rounds, {summary.parameters:,} parameters, {summary.bytes_up / 1e6:.1f} MB up, "
        f"{summary.bytes_down / 1e6:.1f} MB down. Model {summary.model_sha256[:12]}."
    )
    print_line(f"Next: edgenavi report {out} --out report.html")
