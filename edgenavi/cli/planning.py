"""`edgenavi train` and `plan`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import Data, Device, FillPaths, Json, Language, split_commas
from edgenavi.cli.output import print_json, print_line, show_logs
from edgenavi.cli.policy import BundleFolder, FeatureFile, Scan, SiteFolder
from edgenavi.cli.settings_options import SettingsFlags, with_settings_flags

if TYPE_CHECKING:
    from edge_client.runtime.answers import Plan
    from edge_client.turn import Trained

app = typer.Typer()

_log = logging.getLogger(__name__)


@app.command(epilog="Example: edgenavi train --data office --out bundle")
@with_settings_flags
def train(
    data: Data,
    out: Annotated[Path, Option(metavar="BUNDLE", help="The folder to write. A bundle there is replaced.")],
    flags: SettingsFlags,
    scan: Scan = None,
    source: Annotated[
        Path | None, Option("--from", metavar="RUN|WEIGHTS", help="Start from a fleet's global model.")
    ] = None,
    language: Language = None,
    fill_paths: FillPaths = False,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train a planner for one site, with no broker. --rounds counts epochs."""
    from edge_client.learning.allocator import keep_freed_memory
    from edge_client.robot import train_alone
    from edge_client.training_data import TrainingData, choose_scan
    from edgenavi.runs import starting_model, training_defaults
    from sim_bridges.data.folder import DataFolder

    def log_epoch(epoch: int, trained: "Trained") -> None:
        epochs = settings.federation.rounds
        _log.info("epoch %d of %d: %d instructions, loss %.3f", epoch, epochs, trained.episodes, trained.loss)

    show_logs()
    keep_freed_memory()
    settings = flags.settings(defaults=training_defaults(source))
    folder, languages = DataFolder(data, fill_paths=fill_paths), split_commas(language)
    scan = choose_scan(folder, scan, languages)
    site = TrainingData(folder, [scan], languages=languages, feature_file=flags.feature_file)
    train_alone(site, settings, out, starting_model(settings, source), device, log_epoch)
    if as_json:
        print_json({"bundle": str(out), "site": scan, "demonstrations": len(site.episodes(required=False))})
    else:
        print_line(f'Wrote {out}. Next: edgenavi plan {out} "go to ..." --start WAYPOINT')


@app.command(epilog='Example: edgenavi plan bundle "take the post from reception to the lab" --start dock')
def plan(
    bundle: BundleFolder,
    text: Annotated[str, Argument(metavar="TEXT", help="The instruction.")],
    start: Annotated[str, Option(metavar="ID", help="The waypoint where the robot stands.")],
    heading: Annotated[float, Option(metavar="RADIANS", help="Where it faces, clockwise from +y.")] = 0.0,
    blocked: Annotated[
        list[str] | None, Option(metavar="ID", help="Keep out of this waypoint; may be repeated.")
    ] = None,
    data: SiteFolder = None,
    scan: Scan = None,
    features: FeatureFile = None,
    as_json: Json = False,
) -> None:
    """Plan a whole route. An unsure plan is a result too, and says why."""
    from dataclasses import asdict

    from edge_client.runtime.policy import Policy

    show_logs()
    found = Policy(bundle, data, scan, features).plan(text, start, heading, blocked or ())
    if as_json:
        print_json(asdict(found))
    else:
        _print_plan(found)


@app.command(epilog="Example: edgenavi encoder --out encoder")
def encoder(
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Also copy it here, for a machine that is offline.")
    ] = None,
) -> None:
    """Download the planner's text encoder from the model hub, once."""
    from edge_client.agents.planner.reader.encoder import FOLDER_VARIABLE, fetch_encoder

    fetch_encoder(out)
    print_line(
        f"Wrote {out}. On the other machine, set {FOLDER_VARIABLE} to its copy."
        if out
        else "The text encoder is on this machine."
    )


def _print_plan(found: "Plan") -> None:
    stops = (
        stop if action == "visit" else f"{stop} ({action})"
        for stop, action in zip(found.stops, found.actions, strict=True)
    )
    if found.intent != "go":
        print_line(f"intent: {found.intent}, so the robot does not move")
    print_line(f"route: {' > '.join(found.route)}")
    print_line(f"stops: {', '.join(stops) or 'none'}{', as a correction taught' * found.from_correction}")
    print_line(f"confidence: {found.confidence:.0%}, {'sure' if found.sure else f'not sure: {found.reason}'}")
    for other in found.alternatives:
        print_line(f"or stops at {', '.join(other.stops)} ({other.confidence:.0%})")
