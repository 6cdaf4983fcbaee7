"""`edgenavi join`."""

import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgenavi.cli.options import CredentialsFile, Data, Device, FillPaths, Fleet, Json, Language, split_commas
from edgenavi.cli.output import print_json, print_line, show_logs
from edgenavi.cli.signals import stop_on_signals
from shared.errors import EdgenaviError, InputError, MissingError, did_you_mean

app = typer.Typer()


@app.command(epilog="Example: edgenavi join --broker mqtt://127.0.0.1:1883 --data office --state robot")
def join(
    broker: Annotated[str, Option(metavar="URL", help="mqtt://host:port or mqtts://host:port.")],
    data: Data,
    state: Annotated[Path, Option(metavar="DIR", help="Where the robot keeps its model between turns.")],
    scan: Annotated[str | None, Option(metavar="ID", help="The site, if the folder holds several.")] = None,
    name: Annotated[str | None, Option(help="The robot's name (default: as enrolled, or its scan).")] = None,
    fleet: Fleet = None,
    features: Annotated[
        Path | None, Option(metavar="FILE", help="Image features, if the run uses them.")
    ] = None,
    language: Language = None,
    fill_paths: FillPaths = False,
    credentials: CredentialsFile = None,
    pin: Annotated[
        list[str] | None,
        Option(metavar="LAYER", help="Never send this layer, now or later; may be repeated."),
    ] = None,
    share_words: Annotated[
        bool,
        Option(
            "--share-words",
            help="Also send layers with a row for each word. Unmasked, they show this home's words.",
        ),
    ] = False,
    keyholder: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="This robot's file from a key holder; may be repeated. Remembered: nothing leaves unmasked.",
        ),
    ] = None,
    epsilon: Annotated[
        float | None, Option(metavar="E", help="This home's privacy budget, over all runs; remembered.")
    ] = None,
    device: Device = "cpu",
    export: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Keep a current bundle here. A model that does worse does not replace it."
        ),
    ] = None,
    share_score: Annotated[
        bool, Option("--share-score", help="Tell the coordinator how often that bundle succeeds at home.")
    ] = False,
    stay: Annotated[
        bool, Option("--stay", help="Outlive the run, and take part in its extension or its successor.")
    ] = False,
    hours: Annotated[
        str | None,
        Option(metavar="FROM-TO", help="Start turns only at these local times: 22:00-06:30,12-13."),
    ] = None,
    when: Annotated[
        str | None, Option(metavar="COMMAND", help="Start turns only while this shell command exits with 0.")
    ] = None,
    json: Json = False,
) -> None:
    """Take part in a run as one robot, until the run is done."""
    stop, pinned = stop_on_signals(), _known_layers(pin or [])
    from edge_client.agents.planner.reader.encoder import fetch_encoder
    from edge_client.federation.conditions import Availability
    from edge_client.federation.join import join as take_part
    from edge_client.federation.store import is_client, read_client
    from edge_client.learning.allocator import keep_freed_memory
    from edge_client.robot import Robot
    from edge_client.training_data import TrainingData, choose_scan
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import load_credentials
    from shared.privacy.keyholder_file import read_keyholder_file
    from sim_bridges.data.folder import DataFolder

    show_logs()
    keep_freed_memory()
    if share_score and export is None:
        raise InputError(
            "--share-score needs --export, whose bundle is scored on the paths that it holds out"
        )
    availability = Availability(hours, when)
    address, account = Address.parse(broker), load_credentials(credentials)
    name, fleet = account.identity(name, fleet)
    admissions = [read_keyholder_file(file, of_a_robot=True) for file in keyholder or []]
    folder, languages = DataFolder(data, fill_paths=fill_paths), split_commas(language)
    scan = choose_scan(folder, scan, languages)
    source = TrainingData(folder, [scan], languages=languages, feature_file=_readable_features(features))
    # A mistake should show now, not when the robot is first drawn: such as naming the one house without data.
    source.episodes(required=bool(folder.demonstrations()) and not any(folder.graph(scan).names))
    if not folder.is_matterport(scan):
        with suppress(
            MissingError
        ):  # A run of the planner needs it, and no coordinator may cause a download.
            fetch_encoder()
    name = name or scan
    robot = Robot(
        source, device, export, availability=availability, shares_score=share_score, shares_words=share_words
    )
    with closing(robot):
        done = take_part(
            address,
            account,
            fleet=fleet,
            name=name,
            state=state,
            learner=robot,
            pinned=pinned,
            shares_words=share_words,
            admissions=admissions,
            epsilon=epsilon,
            stay=stay,
            conditions=robot,
            stop=stop,
            on_start=lambda: robot.export(state),  # A crash may have come between a turn and its export.
            on_turn=lambda turn, _: robot.export_after(turn, state),
        )
    if done and robot.export_failure:
        raise EdgenaviError(f"the run is done, but {robot.export_failure}. The same command tries again")
    own = read_client(state) if is_client(state) else None
    _print_outcome(name, done, own.private.turns if own else 0, json)
    if not done:
        sys.stdout.flush()
        os._exit(0)  # A turn may still be computing, and torch aborts if Python shuts down under it.


def _print_outcome(name: str, done: bool, turns: int, json: bool) -> None:
    if json:
        print_json({"name": name, "done": done, "turns": turns})
    elif done:
        print_line(f"{name} is done after {turns} turns, and its state folder holds its final model")
    else:
        print_line(f"{name} stopped after {turns} turns; the same command goes on from there")


def _known_layers(pins: list[str]) -> list[str]:
    """Returns the pinned layers, which may be any agent's, since the run's agent is not known yet."""
    from edge_client.agents import agent_class, installed_agents

    layers = [layer for pin in pins for layer in split_commas(pin)]
    agents = map(agent_class, installed_agents() if layers else [])
    known = {layer for agent in agents for layer in (*agent.layers, *agent.private_layers)}
    for layer in layers:
        if layer not in known:
            raise InputError(f"--pin {layer}: there is no such layer; {did_you_mean(layer, known)}")
    return layers


def _readable_features(file: Path | None) -> Path | None:
    """Opens the feature file now, since converting a TSV or HDF5 file takes too long for a round."""
    from sim_bridges.features.conversion import open_features

    if file is not None:
        open_features(file)
    return file
