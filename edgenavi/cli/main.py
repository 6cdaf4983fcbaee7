"""Assembles the commands, and turns errors into messages and exit codes."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from edgenavi.cli import (
    access,
    console,
    coordinator,
    data,
    doctor,
    drive,
    experiments,
    features,
    join,
    keyholder,
    planning,
    policy,
    score,
    site,
)
from edgenavi.cli.output import print_error, print_line
from shared.errors import EdgenaviError, StorageError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
coordinator.app.add_typer(access.app)
app.add_typer(
    coordinator.app, name="coordinator", help="Create, serve and steer a run.", no_args_is_help=True
)
app.add_typer(
    keyholder.app, name="keyholder", help="Keep single updates from the coordinator.", no_args_is_help=True
)
app.add_typer(data.app, name="data", help="Fetch, check and describe a data folder.", no_args_is_help=True)
app.add_typer(site.app, name="site", help="Make a site from a robot's map or drive.", no_args_is_help=True)
app.add_typer(features.app, name="features", help="Turn panoramas into features.", no_args_is_help=True)
for module in (planning, drive, experiments, join, policy, console, score, doctor):
    app.add_typer(module.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"edgenavi {version('edgenavi')}")
        raise typer.Exit


@app.callback(epilog="Example: edgenavi demo")
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Robots learn to follow directions together, and their homes' data stays at home."""


def main() -> None:
    atexit.register(gc.freeze)  # Python's last collections would spend half a second on torch's modules.
    if isinstance(sys.stdout, io.TextIOWrapper):  # a robot's locale may lack the letters of its places
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="edgenavi")
    except EdgenaviError as error:
        print_error(error)
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print_line(f"error: {place}{error.strerror or error}", err=True)
        sys.exit(StorageError.exit_code)
