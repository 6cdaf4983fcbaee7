"""The commands `edgenavi demo`, `simulate`, `compare` and `report`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import to_builtins
from typer import Argument, Option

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
from edgenavi.cli.output import print_json, print_line, print_metrics, print_table, round_bars, show_logs
from edgenavi.cli.settings_options import SettingsFlags, with_settings_flags
from shared.errors import InputError, require_extra

if TYPE_CHECKING:
    from edgenavi.experiments.simulation.experiment import Experiment
    from edgenavi.experiments.simulation.summary import Summary

app = typer.Typer()

_ALL_METHODS = "pfednavi,fedavg,central,local,no-layers,all-layers"
ShareWords = Annotated[
    bool,
    Option(
        "--share-words", help="Train on the true words, and send the word table, as the preset paper does."
    ),
]


@app.command(epilog="Example: edgenavi demo --out runs/demo")
def demo(
    out: Annotated[Path, Option(metavar="RUN", help="Where to keep the run.")] = Path("runs/demo"),
    json: Json = False,
) -> None:
    """Correct a wording in one building, and see a fleet carry the lesson to another."""
    require_extra("train", "torch", "onnx")
    from edgenavi.experiments.simulation.demo import (
        BUNDLE,
        CORRECTIONS,
        LEARNER,
        SETTINGS,
        START,
        TEACHER,
        run_demo,
    )

    with round_bars(SETTINGS.federation.rounds) as show:
        summary, questions = run_demo(out, partial(show, "Rounds"))
    if json:
        print_json(summary.headline() | {"questions": to_builtins(questions)})
        return
    if not questions:
        print_line(f"{out} holds another run, which is now finished. Give the demo a new folder with --out.")
        return
    print_line(f"On its first day, the {LEARNER}'s robot is asked:")
    for question in questions:
        _print_answer(question.instruction, question.before.stops, question.remark(question.before))
    print_line(f"Someone in the {TEACHER} corrects that wording, for places of its own:")
    for instruction, stops in CORRECTIONS:
        _print_answer(instruction, stops, "taught")
    print_line(f"After {summary.rounds} rounds of the fleet, the {LEARNER}'s robot is asked again:")
    for question in questions:
        _print_answer(question.instruction, question.after.stops, question.remark(question.after))
    print_line(f"Nobody taught the {LEARNER}, and no name left its building.")
    print_line(f'Next: edgenavi plan {out / BUNDLE} "take the post to reception" --start {START}')


def _print_answer(instruction: str, stops: Sequence[str], remark: str) -> None:
    print_line(f'  "{instruction}": {" > ".join(stops) or "no route"} ({remark})')


@app.command(epilog="Example: edgenavi simulate --data r2r --out runs/pfednavi")
@with_settings_flags
def simulate(
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="Where to keep the run. A stopped run is resumed.")],
    flags: SettingsFlags,
    scans: Scans = None,
    language: Language = None,
    fill_paths: FillPaths = False,
    share_words: ShareWords = False,
    secure: Annotated[bool, Option("--secure", help="Sum securely, with a key holder of its own.")] = False,
    broker: Annotated[str | None, Option(metavar="URL", help="Use this broker, not an embedded one.")] = None,
    credentials: CredentialsFile = None,
    cluster: Cluster = None,
    device: Device = "cpu",
    tensorboard: TensorBoard = None,
    json: Json = False,
) -> None:
    """Train a simulated fleet with a robot in each house, and score it."""
    require_extra("train", "torch")
    from edgenavi.experiments.simulation.fleet import simulate as run_fleet

    experiment = experiment_from_flags(
        data,
        out,
        flags,
        scans,
        language,
        fill_paths,
        device,
        broker,
        credentials,
        tensorboard,
        secure,
        share_words,
    )
    with round_bars(experiment.settings.federation.rounds) as show:
        summary = run_fleet(experiment, cluster, partial(show, "Rounds"))
    if json:
        print_json(summary.headline())
    else:
        _print_summary(out, summary)


@app.command(
    epilog="Example: edgenavi compare --data r2r --out runs/table --methods pfednavi,fedavg --seeds 3"
)
@with_settings_flags
def compare(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="Where runs and tables go. Finished runs are kept.")],
    flags: SettingsFlags,
    methods: Annotated[str | None, Option(metavar="A,B", help=f"Default: {_ALL_METHODS}.")] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Seeds for each method, from --seed up.")] = 3,
    target_sr: Annotated[
        float | None, Option(metavar="SR", help="Count rounds until this SR (default: FedAvg's final one).")
    ] = None,
    scans: Scans = None,
    language: Language = None,
    fill_paths: FillPaths = False,
    share_words: ShareWords = False,
    cluster: Cluster = None,
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Run several methods and seeds, and write the paper's table as JSON, CSV and Markdown."""
    require_extra("train", "torch")
    from edgenavi.experiments.comparison.runs import compare as run_all
    from edgenavi.experiments.comparison.table import display_tables
    from shared.settings.choices import as_record

    experiment = experiment_from_flags(
        data, out, replace(flags, method=None), scans, language, fill_paths, device, shares_words=share_words
    )
    chosen = split_commas(methods) + split_commas(flags.method) or split_commas(_ALL_METHODS)
    with round_bars(experiment.settings.federation.rounds) as show:
        table = run_all(experiment, chosen, seeds, cluster=cluster, target_sr=target_sr, on_progress=show)
    if json:
        print_json(as_record(table))
        return
    for title, (header, *rows) in display_tables(table).items():
        print_table(title, header, rows)
    print_line(f"Wrote {out}/results.json, .csv and .md. Next: edgenavi report {out} --out report.html")


@app.command(epilog="Example: edgenavi report runs/demo --out report.html")
def report(
    source: Annotated[Path, Argument(metavar="RUN|DIR", help="The folder of a run or a comparison.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write the page.")] = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="The run's data, if it has moved.")] = None,
    tensorboard: Annotated[Path | None, Option(metavar="DIR", help="Write TensorBoard events here.")] = None,
    json: Json = False,
) -> None:
    """Write one HTML page with the results, curves, bytes and trajectories of a run or a comparison."""
    if not (out or tensorboard):
        raise InputError("say what to write: --out FILE for a page, --tensorboard DIR for events, or both")
    if tensorboard:
        require_extra("tensorboard", "tensorboardX")
    from edgenavi.experiments.reporting.report import write_events, write_page

    show_logs(logging.WARNING)
    if out:
        write_page(source, out, data)
    if tensorboard:
        write_events(source, tensorboard)
    written = {key: str(path) for key, path in (("page", out), ("tensorboard", tensorboard)) if path}
    if json:
        print_json(written)
    else:
        print_line(f"Wrote {' and '.join(written.values())}")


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
    shares_words: bool = False,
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
        shares_words=shares_words,
    )


def _print_summary(out: Path, summary: "Summary") -> None:
    rows = {f"{model}, {split}": row for (model, split), row in summary.scores().items()}
    if rows:
        print_metrics("Held-out episodes", rows)
    print_line(
        f"{summary.rounds} rounds, {summary.parameters:,} parameters, {summary.bytes_up / 1e6:.1f} MB up, "
        f"{summary.bytes_down / 1e6:.1f} MB down. Model {summary.model_sha256[:12]}."
    )
    if summary.shares_words:
        print_line("These robots shared their words, which real ones do only with --share-words.")
    print_line(f"Next: edgenavi report {out} --out report.html")
