"""The command `edgenavi drive`, which sends a vehicle on an errand and follows it at the terminal."""

import os
import select
import sys
import termios
import threading
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import CredentialsFile, Json
from edgenavi.cli.output import print_json, print_line, show_logs
from edgenavi.cli.policy import BundleFolder, FeatureFile, Scan, SiteFolder
from edgenavi.cli.signals import stop_on_signals
from shared.errors import InputError

if TYPE_CHECKING:
    from edge_client.runtime.answers import Plan
    from edge_client.vehicles.master import Progress, Status
    from edge_client.vehicles.vehicle import Vehicle

app = typer.Typer()

CANCELLED = 130  # As a shell reports Ctrl-C.
_POLL_SECONDS = 0.1


@app.command(
    epilog='Example: edgenavi drive bundle "go to the lab" --broker mqtt://127.0.0.1 --vehicle acme/0001'
)
def drive(
    bundle: BundleFolder,
    text: Annotated[str, Argument(metavar="TEXT", help="The instruction.")],
    broker: Annotated[str, Option(metavar="URL", help="mqtt://host:port or mqtts://host:port.")],
    vehicle: Annotated[str, Option(metavar="MANUFACTURER/SERIAL", help="As in the vehicle's topics.")],
    data: SiteFolder = None,
    scan: Scan = None,
    features: FeatureFile = None,
    credentials: CredentialsFile = None,
    pause: Annotated[float, Option(metavar="SECONDS", help="How long to halt at each stop.")] = 3.0,
    wait: Annotated[bool, Option("--wait", help="Halt at each stop until Enter is pressed.")] = False,
    yes: Annotated[bool, Option("--yes", help="Send an unsure plan without asking.")] = False,
    replace: Annotated[
        bool, Option("--replace", help="First cancel any order that the vehicle has.")
    ] = False,
    maps: Annotated[
        list[str] | None,
        Option("--map", metavar="FLOOR=ID", help="The vehicle's map id for a floor; may be repeated."),
    ] = None,
    prefix: Annotated[str, Option(metavar="TOPIC", help="What the vehicle's topics start with.")] = "uagv/v2",
    timeout: Annotated[float, Option(metavar="SECONDS", help="How long the vehicle may be silent.")] = 35.0,
    json: Json = False,
) -> None:
    """Send a VDA 5050 vehicle on an errand from where it stands. Exits with 0 only if it arrives."""
    from edge_client.runtime.policy import Policy
    from edge_client.vehicles.contact import Timing
    from edge_client.vehicles.location import parse_floors
    from edge_client.vehicles.messages import VehicleError, VehicleId
    from edge_client.vehicles.vehicle import Vehicle
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import load_credentials
    from shared.site.edits import check_route

    if not (0 <= pause <= 86_400 and 1 <= timeout <= 86_400):
        raise InputError("--pause takes 0 to 86400 seconds, and --timeout 1 to 86400")
    show_logs()
    address, account = Address.parse(broker), load_credentials(credentials)
    name, floors = VehicleId.parse(vehicle, prefix), parse_floors(maps or [])
    policy = Policy(bundle, data, scan, features)
    policy.for_job()  # A bundle that cannot plan should say so before any wait for the vehicle.
    with Vehicle(address, account, name, floors, Timing(timeout, retry=min(2.0, timeout / 4))) as agv:
        print_line(f"waiting for {vehicle}", err=True)
        if agv.wait(lambda status: status.online).busy and replace:
            agv.cancel()
            agv.wait(lambda status: status.online and not status.busy, timeout)
        if (status := agv.status()).hindrance:
            advice = "; --replace cancels its order" if status.busy and not replace else ""
            raise VehicleError(status.hindrance + advice)
        start = agv.locate(policy.graph)
        plan = policy.plan(text, start.waypoint, start.heading)
        if refusal := _confirm(plan, yes):
            _print_outcome(plan, agv.status(), refusal, json)
            raise VehicleError(refusal)
        agv.wait(lambda status: status.online)
        interrupted = stop_on_signals()
        planner = policy.for_job()
        check_route(planner.graph, plan.route, plan.stops)  # A lane may have been closed while it asked.
        agv.send(planner, plan, None if wait else pause)
        status = _follow(agv, interrupted, wait)
    _print_outcome(plan, status, str(agv.error or ""), json)
    if agv.error:
        raise agv.error
    if status.job is None or status.job.phase != "arrived":
        raise typer.Exit(CANCELLED)


def _confirm(plan: "Plan", yes: bool) -> str:
    """Shows the plan, asks about an unsure one, and returns why it may not be sent, or "" if it may."""
    if not plan.stops:
        return f"nothing was sent: {plan.reason or 'the instruction asks for no movement'}"
    print_line(f"route: {', '.join(plan.route)}; stops: {', '.join(plan.stops)}", err=True)
    if plan.sure:
        return ""
    print_line(f"unsure (confidence {plan.confidence:.0%}): {plan.reason}", err=True)
    for other in plan.alternatives:
        print_line(f"  or stops: {', '.join(other.stops)} ({other.confidence:.0%})", err=True)
    if yes or (sys.stdin.isatty() and typer.confirm("Send the route all the same?", err=True)):
        return ""
    return "nothing was sent, since the plan is unsure: say it in other words, or confirm with --yes"


def _follow(vehicle: "Vehicle", interrupted: threading.Event, wait_for_enter: bool) -> "Status":
    """Prints a line for each change until the job ends, and returns the status then.

    Enter lets the vehicle go on from a stop, and Ctrl-C cancels the job.
    """
    last_line, released = "", 0
    while True:
        status = vehicle.wait(lambda status: status.job and status.job.ended, _POLL_SECONDS)
        if status.job is None or status.job.ended:
            return status
        waiting = wait_for_enter and status.job.phase == "halted" and len(status.job.visited) > released
        if (line := _describe(status, status.job, waiting)) != last_line:
            if waiting and sys.stdin.isatty():  # A key pressed on the way must not end this halt.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
            print_line(last_line := line, err=True)
        key = _read_line_end() if waiting else None
        if key == b"":
            print_line("the input is closed, so nobody can press Enter", err=True)
        if interrupted.is_set() or key == b"":
            vehicle.cancel()
        elif key == b"\n":
            released = len(status.job.visited)
            vehicle.release()


def _read_line_end() -> bytes | None:
    """Returns a newline if one was typed, b"" at the end of the input, and otherwise None.

    It reads without a buffer, so that each line ends exactly one halt.
    """
    while select.select([sys.stdin], [], [], 0)[0]:
        if (byte := os.read(sys.stdin.fileno(), 1)) in (b"\n", b""):
            return byte
    return None


def _describe(status: "Status", job: "Progress", waiting: bool) -> str:
    if job.phase == "halted":
        doing = f"halted at {job.visited[-1]}{': press Enter to go on' if waiting else ''}"
    elif job.phase == "driving":
        passed = f", past {job.route[job.reached]} ({job.reached + 1} of {len(job.route)})"
        doing = f"driving to {job.stops[0]}{passed if job.reached >= 0 else ''}"
    elif job.phase == "rerouting":
        doing = "the way is blocked: planning another"
    else:
        doing = f"{job.phase} the order"
    return "; ".join(
        filter(None, [doing, status.hold if status.online else status.hindrance, *status.errors])
    )


def _print_outcome(plan: "Plan", status: "Status", reason: str, json: bool) -> None:
    job = status.job
    outcome = job.phase if job else "unsent"
    if json:
        print_json(
            {
                "outcome": outcome,
                "arrived": outcome == "arrived",
                "reason": reason,
                "route": plan.route,
                "stops": plan.stops,
                "confidence": plan.confidence,
                "sure": plan.sure,
                "order_id": job and job.order_id,
                "visited": job.visited if job else [],
                "blocked": job.blocked if job else [],
                "last_node": status.last_node,
            }
        )
    elif not reason:
        print_line(f"{outcome} {'at' if outcome == 'arrived' else 'after'} {status.last_node or 'the start'}")
