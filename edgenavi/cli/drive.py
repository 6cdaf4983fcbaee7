"""The command `edgenavi drive`, which sends a vehicle on an errand and follows it at the terminal."""

import os
import select
import sys
import termios
import threading
from contextlib import suppress
from dataclasses import replace as replace_in_plan
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import CredentialsFile, Json
from edgenavi.cli.output import print_json, print_line, show_logs
from edgenavi.cli.policy import BundleFolder, FeatureFile, Scan, SiteFolder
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
from shared.errors import EdgenaviError, InputError

if TYPE_CHECKING:
    from edge_client.runtime.answers import Plan
    from edge_client.runtime.policy import Policy
    from edge_client.vehicles.control import MasterControl
    from edge_client.vehicles.job import Job
    from edge_client.vehicles.location import Location
    from edge_client.vehicles.master import Status
    from edge_client.vehicles.progress import Progress
    from shared.site.model import Site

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
        bool, Option("--replace", help="Cancel the vehicle's order once there is a plan.")
    ] = False,
    maps: Maps = None,
    prefixes: Prefixes = None,
    dialects: Dialects = None,
    timeout: Timeout = 35.0,
    json: Json = False,
) -> None:
    """Send a VDA 5050 vehicle on an errand from where it stands. Exits with 0 only if it arrives."""
    from edge_client.runtime.policy import Policy
    from edge_client.vehicles.contact import Timing
    from edge_client.vehicles.control import MasterControl
    from shared.mqtt.address import Address
    from shared.mqtt.credentials import load_credentials

    if not 0 <= pause <= 86_400:
        raise InputError("--pause takes 0 to 86400 seconds")
    check_timeout(timeout)
    show_logs()
    address, account = Address.parse(broker), load_credentials(credentials)
    vehicles, floors = parse_vehicles([vehicle], prefixes, dialects), parse_floors(maps)
    policy = Policy(bundle, data, scan, features)
    # Words that cannot be planned should be refused before any wait for the vehicle.
    first_plan = policy.plan(text, policy.graph.viewpoints[0])
    timing = Timing.scaled(timeout, patience=timeout)
    with MasterControl(address, account, vehicles, lambda: policy.site, floors, timing) as control:
        errand = _Errand(control, vehicle, policy, yes)
        try:
            if first_plan.intent == "stop":
                errand.stop(first_plan)
            else:
                errand.start(text, None if wait else pause, replace)
                errand.follow()
        except EdgenaviError as error:
            errand.error = error
        errand.print_outcome(json)
    if errand.error:
        raise errand.error
    if errand.outcome != "arrived" and first_plan.intent != "stop":
        raise typer.Exit(CANCELLED)


class _Errand:
    """One vehicle and one instruction, at the terminal."""

    def __init__(self, control: "MasterControl", vehicle: str, policy: "Policy", yes: bool) -> None:
        self.error: EdgenaviError | None = None
        self.outcome = "unsent"
        self._control, self._vehicle, self._master = control, vehicle, control.masters[vehicle]
        self._policy, self._yes = policy, yes
        self._plan: Plan | None = None
        self._interrupted = threading.Event()

    def stop(self, plan: "Plan") -> None:
        self._plan = replace_in_plan(plan, route=[])
        if not plan.sure:
            self._ask(plan, "Stop the vehicle all the same?")
        self._wait_for_vehicle()
        self._cancel_order()
        self.outcome = "cancelled"

    def start(self, text: str, pause: float | None, replace: bool) -> None:
        from edge_client.vehicles.messages import VehicleError
        from edge_client.vehicles.routes import plan_from, plan_to

        status = self._wait_for_vehicle()
        if status.hold or (status.busy and not replace):
            raise VehicleError(status.hold or f"{status.hindrance}; --replace cancels its order")
        plan = self._plan = plan_from(self._policy, text, self._locate())
        self._confirm(plan)
        if replace and self._wait_until_online().busy:
            with self._control.reading() as now:
                self._master.check(self._policy.site, plan, now)
            self._cancel_order()
        self._wait_until_online()
        # The vehicle may have moved since, or a lane have been closed.
        plan = self._plan = plan_to(self._policy, text, self._locate(), plan)
        self._interrupted = stop_on_signals()
        with self._control.transition() as now:
            site = self._policy.site
            self._master.take_up(self._master.prepare(site, plan, pause, now), site, now)

    def follow(self) -> None:
        """Prints a line for each change until the job ends. Enter ends a halt, and Ctrl-C cancels the job."""
        last_line, told, job = "", 0, self._master.job
        while job:
            status = self._control.wait(self._vehicle, lambda _: job.progress.ended, _POLL_SECONDS)
            progress = status.job or job.progress
            if progress.ended:
                self.outcome, self.error = progress.phase, job.error
                return
            line, warnings = _describe(self._policy.site, status, progress), progress.warnings[told:]
            if line != last_line and progress.waits_for_person and sys.stdin.isatty():
                # A key that was pressed on the way must not end this halt.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
            for each in [*warnings, *[line] * (line != last_line)]:
                _tell(each)
            last_line, told = line, len(progress.warnings)
            self._heed(job, _read_line_end() if progress.waits_for_person else None)

    def print_outcome(self, json: bool) -> None:
        status, plan = self._control.status(self._vehicle), self._plan
        job, reason = status.job, str(self.error or (status.job and status.job.reason) or "")
        if json:
            print_json(
                {
                    "outcome": self.outcome,
                    "arrived": self.outcome == "arrived",
                    "reason": reason,
                    "intent": plan and plan.intent,
                    "route": plan.route if plan else [],
                    "stops": plan.stops if plan else [],
                    "confidence": plan.confidence if plan else 0.0,
                    "sure": bool(plan and plan.sure),
                    "order_id": job.order.id if job and job.order else None,
                    "visited": job.visited if job else [],
                    "blocked": job.blocked if job else [],
                    "warnings": job.warnings if job else [],
                    "last_node": status.last_node,
                }
            )
        elif job and self.outcome == "arrived":
            print_line(f"arrived at {job.visited[-1]}")
        elif not self.error:
            print_line(f"cancelled after {status.last_node or 'the start'}{f': {reason}' if reason else ''}")

    def _wait_for_vehicle(self) -> "Status":
        _tell(f"waiting for {self._vehicle}")
        return self._wait_until_online()

    def _wait_until_online(self) -> "Status":
        return self._control.wait(self._vehicle, lambda status: status.online)

    def _locate(self) -> "Location":
        with self._control.reading() as now:
            return self._master.locate(self._policy.site, now)

    def _cancel_order(self) -> None:
        from edge_client.vehicles.messages import VehicleError

        with self._control.transition() as now:
            self._master.cancel(now)
        status = self._control.wait(self._vehicle, lambda status: not self._master.cancellation)
        if status.busy or not status.online:
            raise VehicleError(f"no cancel was confirmed: {status.hindrance}")

    def _confirm(self, plan: "Plan") -> None:
        """Shows the plan, asks about an unsure one, and raises if it may not be sent."""
        from edge_client.vehicles.messages import VehicleError

        if not plan.stops:
            raise VehicleError(f"nothing was sent: {plan.reason or 'the instruction asks for no movement'}")
        _tell(f"route: {', '.join(plan.route)}; stops: {', '.join(plan.stops)}")
        if not plan.sure:
            self._ask(plan, "Send the route all the same?")

    def _ask(self, plan: "Plan", question: str) -> None:
        from edge_client.vehicles.messages import VehicleError

        _tell(f"unsure (confidence {plan.confidence:.0%}): {plan.reason}")
        for other in plan.alternatives:
            _tell(f"  or stops: {', '.join(other.stops)} ({other.confidence:.0%})")
        if not (self._yes or (sys.stdin.isatty() and typer.confirm(question, err=True))):
            raise VehicleError(
                "nothing was sent, since the plan is unsure: say it in other words, or confirm with --yes"
            )

    def _heed(self, job: "Job", key: bytes | None) -> None:
        with self._control.transition() as now:
            if self._interrupted.is_set():
                job.cancel(now)
            elif key == b"" and (halt := job.progress.halt):
                job.cancel(now, f"{halt.reason}, but the input is closed, so nobody can press Enter")
            elif key == b"\n":
                try:
                    job.resume(now)
                except EdgenaviError as error:
                    _tell(f"{error}; press Enter again when it can")


def _tell(line: str) -> None:
    with suppress(OSError):  # If the terminal has been closed, the job must still be cancelled.
        print_line(line, err=True)


def _read_line_end() -> bytes | None:
    """Returns a newline if one was typed, b"" at the end of the input, and otherwise None.

    It reads without a buffer, so that each line ends exactly one halt.
    """
    try:
        while select.select([sys.stdin], [], [], 0)[0]:
            if (byte := os.read(sys.stdin.fileno(), 1)) in (b"\n", b""):
                return byte
    except OSError:  # The terminal has been closed.
        return b""
    return None


def _describe(site: "Site", status: "Status", job: "Progress") -> str:
    from edge_client.vehicles.location import label

    if job.phase == "halted" and job.halt:
        where = f"halted at {job.visited[-1]}" if job.halt.kind in ("stop", "pause") else job.halt.reason
        doing = where + ": press Enter to go on" * job.waits_for_person
    elif job.phase == "driving" and job.order:
        passed = f" (node {job.reached + 1} of {len(job.order.nodes)})" if job.reached >= 0 else ""
        doing = f"driving to {label(site, job.stops[0])}{passed}"
    elif job.phase == "rerouting":
        doing = "the way is shut: planning another"
    else:
        doing = f"{job.phase} the order"
    return "; ".join(filter(None, [doing, job.detour, status.hold, *status.errors]))
