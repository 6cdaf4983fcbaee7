"""The commands `coordinator enroll` and `revoke`, and the embedded broker's security flags."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import Json
from edgenavi.cli.output import print_json, print_line, show_logs

app = typer.Typer()

AllowAnonymous = Annotated[
    bool, Option("--allow-anonymous", help="Listen beyond loopback although no robot is enrolled.")
]
TlsCert = Annotated[Path | None, Option(metavar="FILE", help="The embedded broker's certificate, for mqtts.")]
TlsKey = Annotated[Path | None, Option(metavar="FILE", help="That certificate's private key.")]
_Run = Annotated[Path, Argument(metavar="RUN", help="The run's folder.")]
_Name = Annotated[str, Argument(metavar="NAME", help="The robot's name.")]


@app.command(epilog="Example: edgenavi coordinator enroll runs/fleet kitchen-1 --ca ca.crt")
def enroll(
    run: _Run,
    name: _Name,
    fleet: Annotated[str | None, Option(metavar="NAME", help="The run's fleet. It is remembered.")] = None,
    ca: Annotated[
        Path | None,
        Option(metavar="FILE", help="The authority of the broker's certificate. It is remembered."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Give a robot its credentials, and write Mosquitto's password and ACL files."""
    from coordinator.access import enrollment
    from coordinator.access.accounts import AccessFolder
    from coordinator.run import read_settings

    show_logs()
    read_settings(run)  # This refuses a folder that is not a run.
    enrollment.enroll(run, name, fleet=fleet, ca_file=ca)
    file = AccessFolder(run).robot(name)
    summary = f"Enrolled {name}. Move {file} to the robot, for `edgenavi join --credentials`."
    _report(run, {"name": name, "credentials": str(file)}, summary, as_json)


@app.command(epilog="Example: edgenavi coordinator revoke runs/fleet kitchen-1")
def revoke(run: _Run, name: _Name, as_json: Json = False) -> None:
    """Shut a robot out of the run and the broker."""
    from coordinator.access import enrollment

    show_logs()
    enrollment.revoke(run, name)
    _report(run, {"name": name}, f"Revoked {name}. The coordinator ignores it from now on.", as_json)


def _report(run: Path, result: dict[str, str], summary: str, as_json: bool) -> None:
    from coordinator.access.accounts import AccessFolder

    folder = AccessFolder(run)
    if as_json:
        print_json(result | {"password_file": str(folder.password_file), "acl_file": str(folder.acl_file)})
    else:
        print_line(summary)
        print_line(
            f"If you use Mosquitto, replace its copies of {folder.password_file} and {folder.acl_file} "
            "(never append them), and reload it."
        )
