"""`edgenavi console`."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgenavi.cli.options import CredentialsFile, Json
from edgenavi.cli.output import print_json, print_line, show_logs
from edgenavi.cli.signals import stop_on_signals
from edgenavi.cli.vehicle_options import (
    Dialects,
    Maps,
    Prefixes,
    Timeout,
    check_timeout,
    parse_floors,
    parse_vehicles,
)
from shared.errors import InputError, require_extra

app = typer.Typer()


@app.command(epilog="Example: edgenavi console --data office")
def console(
    data: Annotated[Path, Option(metavar="DIR", help="The site's folder; it may be new.")],
    bundle: Annotated[
        Path | None, Option(metavar="DIR", help="The planner, which training replaces (default: DIR/bundle).")
    ] = None,
    scan: Annotated[str | None, Option(metavar="ID", help="The site, if the folder holds several.")] = None,
    start_from: Annotated[
        Path | None, Option("--from", metavar="RUN|WEIGHTS", help="For training, as in `train`.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="For training, as in `train`.")
    ] = None,
    broker: Annotated[str | None, Option(metavar="URL", help="The vehicles' broker, as in `drive`.")] = None,
    vehicles: Annotated[
        list[str] | None,
        Option("--vehicle", metavar="MANUFACTURER/SERIAL", help="As in its topics; may be repeated."),
    ] = None,
    credentials: CredentialsFile = None,
    maps: Maps = None,
    prefixes: Prefixes = None,
    dialects: Dialects = None,
    timeout: Timeout = 35.0,
    job_folder: Annotated[
        Path | None, Option("--jobs", metavar="DIR", help="Where the jobs are kept (default: DIR/jobs).")
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8750,
    token: Annotated[
        str | None,
        Option(envvar="EDGENAVI_CONSOLE_TOKEN", metavar="TEXT", help="In place of a new one at each start."),
    ] = None,
    json: Json = False,
) -> None:
    """Serve a web page in which to import a map, name places, ask, teach, train and send vehicles."""
    require_extra("console", "flask", "waitress", "yaml", "PIL", "networkx")
    from edge_client.vehicles.contact import Timing
    from edge_client.vehicles.control import MasterControl
    from edge_client.vehicles.queue import JobQueue
    from edge_client.vehicles.store import open_jobs
    from edgenavi.console.app import create_app
    from edgenavi.console.editing import Editor
    from edgenavi.console.planning import Planning
    from edgenavi.console.server import Listening, serving
    from edgenavi.console.training import Training
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import load_credentials
    from sim_bridges.data.folder import DataFolder

    if (broker is None) != (not vehicles):
        raise InputError("--broker and --vehicle go together")
    check_timeout(timeout)
    show_logs()
    editor, training, at = (
        Editor(DataFolder(data, may_be_new=True), scan),
        Training(),
        Listening.at(host, port, token),
    )
    planning = Planning(editor, bundle or data / "bundle", start_from, assignments or ())
    with ExitStack() as stack:
        jobs = None
        if broker is not None and vehicles:
            control = MasterControl(
                Address.parse(broker),
                load_credentials(credentials),
                parse_vehicles(vehicles, prefixes, dialects),
                lambda: editor.store.read_map(editor.required_name()),
                parse_floors(maps),
                Timing.scaled(timeout),
            )
            store = stack.enter_context(open_jobs(job_folder or data / "jobs"))
            jobs = JobQueue(control, store, planning.policy, editor.name, planning.last_policy)
        stack.callback(training.stop)
        stop = stop_on_signals()
        url = stack.enter_context(serving(create_app(editor, planning, training, at.token, jobs), at))
        if jobs:  # Nothing moves unless the console could start, and so can be asked to cancel.
            stack.enter_context(jobs.control)
            stack.enter_context(jobs)
        if json:
            print_json({"url": url, "token": at.token})
        else:
            print_line(f"Open {url} in a browser. Ctrl-C ends it.")
        stop.wait()
        if jobs and any(map(jobs.job_of, jobs.control.masters)):
            with suppress(OSError):  # The terminal may be gone.
                print_line(
                    "Each vehicle drives on to its next halt. Start the console again to go on.", err=True
                )
