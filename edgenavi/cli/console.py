"""`edgenavi console`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgenavi.cli.options import CredentialsFile, Json
from edgenavi.cli.output import print_json, print_line, show_logs
from edgenavi.cli.signals import stop_on_signals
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
    broker: Annotated[str | None, Option(metavar="URL", help="The vehicle's broker, as in `drive`.")] = None,
    vehicle: Annotated[str | None, Option(metavar="MANUFACTURER/SERIAL", help="As in its topics.")] = None,
    credentials: CredentialsFile = None,
    maps: Annotated[
        list[str] | None, Option("--map", metavar="FLOOR=ID", help="The vehicle's map id for a floor.")
    ] = None,
    prefix: Annotated[str, Option(metavar="TOPIC", help="What the vehicle's topics start with.")] = "uagv/v2",
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8750,
    token: Annotated[
        str | None,
        Option(envvar="EDGENAVI_CONSOLE_TOKEN", metavar="TEXT", help="In place of a new one at each start."),
    ] = None,
    json: Json = False,
) -> None:
    """Serve a web page in which to import a map, name places, ask, teach, train and send a vehicle."""
    require_extra("console", "flask", "waitress", "yaml", "PIL", "networkx")
    from edge_client.vehicles.location import parse_floors
    from edge_client.vehicles.messages import VehicleId
    from edge_client.vehicles.vehicle import Vehicle
    from edgenavi.console.app import create_app
    from edgenavi.console.editing import Editor
    from edgenavi.console.planning import Planning
    from edgenavi.console.server import Listening, serving
    from edgenavi.console.training import Training
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import load_credentials
    from sim_bridges.data.folder import DataFolder

    if (broker is None) != (vehicle is None):
        raise InputError("--broker and --vehicle go together")
    show_logs()
    editor, training, at = (
        Editor(DataFolder(data, may_be_new=True), scan),
        Training(),
        Listening.at(host, port, token),
    )
    planning = Planning(editor, bundle or data / "bundle", start_from, assignments or ())
    with ExitStack() as stack:
        agv = None
        if broker is not None and vehicle is not None:
            name, floors = VehicleId.parse(vehicle, prefix), parse_floors(maps or [])
            agv = stack.enter_context(
                Vehicle(Address.parse(broker), load_credentials(credentials), name, floors)
            )
        stack.callback(training.stop)
        stop = stop_on_signals()
        url = stack.enter_context(serving(create_app(editor, planning, training, agv, at.token), at))
        if json:
            print_json({"url": url})
        else:
            print_line(f"Open {url} in a browser. Ctrl-C ends it.")
        stop.wait()
