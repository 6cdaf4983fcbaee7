"""The commands `edgenavi keyholder init`, `admit` and `serve`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import CredentialsFile, Fleet, Json
from edgenavi.cli.output import print_json, print_line, show_logs
from edgenavi.cli.signals import stop_on_signals

app = typer.Typer()

Folder = Annotated[Path, Argument(metavar="DIR", help="The key holder's folder.")]


@app.command(epilog="Example: edgenavi keyholder init holder --min-senders 5")
def init(
    folder: Folder,
    min_senders: Annotated[
        int | None, Option(metavar="K", help="Sum a layer only over this many robots or more (default: 3).")
    ] = None,
    word_noise: Annotated[
        float | None, Option(metavar="X", help="The least privacy.word_noise to accept (default: 1.5).")
    ] = None,
    noise: Annotated[
        float | None, Option(metavar="X", help="The least privacy.noise to accept (default: 0).")
    ] = None,
    json: Json = False,
) -> None:
    """Make a key holder: its key, and the least protection that it and its robots accept."""
    from coordinator.keyholder.folder import create_keyholder
    from shared.privacy.terms import Protection
    from shared.settings.choices import Choice, resolve

    flags = [
        Choice("privacy.min_senders", min_senders, "--min-senders"),
        Choice("privacy.word_noise", word_noise, "--word-noise"),
        Choice("privacy.noise", noise, "--noise"),
    ]
    made = create_keyholder(folder, Protection.of(resolve(flag for flag in flags if flag.value is not None)))
    summary = f"Made {made.name}. Give {made.public_file} to `edgenavi coordinator init --keyholder`."
    _report({"name": made.name, "file": str(made.public_file)}, summary, json)


@app.command(epilog="Example: edgenavi keyholder admit holder kitchen-1")
def admit(
    folder: Folder,
    name: Annotated[str, Argument(metavar="NAME", help="The robot's name.")],
    json: Json = False,
) -> None:
    """Let a robot that you know to be real count towards a sum. It replaces a robot of that name."""
    from coordinator.keyholder.folder import KeyHolderFolder

    file = KeyHolderFolder(folder).admit(name)
    summary = (
        f"Admitted {name}. Move {file} to the robot, for `edgenavi join --keyholder`. "
        "Whoever runs the coordinator must not see it."
    )
    _report({"name": name, "file": str(file)}, summary, json)


@app.command(epilog="Example: edgenavi keyholder serve holder --broker mqtt://127.0.0.1:1883")
def serve(
    folder: Folder,
    broker: Annotated[str, Option(metavar="URL", help="The fleet's broker.")],
    fleet: Fleet = None,
    credentials: CredentialsFile = None,
    moved: Annotated[
        bool, Option("--moved", help="The folder was moved here, and is not an older copy.")
    ] = False,
    json: Json = False,
) -> None:
    """Give the coordinator the sum of each round's masks, once, until stopped."""
    stop = stop_on_signals()
    from coordinator.keyholder.folder import KeyHolderFolder
    from coordinator.keyholder.serve import serve as serve_sums
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import load_credentials

    show_logs()
    holder, address, account = KeyHolderFolder(folder), Address.parse(broker), load_credentials(credentials)
    _, fleet = account.identity(holder.name, fleet)
    sums = serve_sums(holder, address, account, fleet=fleet, stop=stop, was_moved=moved)
    _report({"name": holder.name, "sums": sums}, f"{holder.name} stopped after {sums} sums", json)


def _report(result: dict[str, object], summary: str, json: bool) -> None:
    if json:
        print_json(result)
    else:
        print_line(summary)
