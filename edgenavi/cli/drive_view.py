"""A running job at the terminal: a line for each thing that happens, Enter to go on, Ctrl-C to cancel."""

import os
import select
import sys
import termios
import threading

from edge_client.vehicles.master import Progress, Status
from edge_client.vehicles.vehicle import Vehicle
from edgenavi.cli.output import print_line

_POLL_SECONDS = 0.1


def follow(vehicle: Vehicle, stop: threading.Event, wait_for_enter: bool) -> Status:
    """Returns once the job has ended."""
    said, released = "", 0
    while True:
        status = vehicle.wait(lambda status: status.job and status.job.ended, _POLL_SECONDS)
        if status.job is None or status.job.ended:
            return status
        waiting = wait_for_enter and status.job.phase == "halted" and len(status.job.visited) > released
        if (line := _describe(status, status.job, waiting)) != said:
            if waiting and sys.stdin.isatty():  # A key pressed on the way must not end this halt.
                termios.tcflush(sys.stdin, termios.TCIFLUSH)
            print_line(said := line, err=True)
        key = _typed() if waiting else None
        if key == b"":
            print_line("the input is closed, so nobody can press Enter", err=True)
        if stop.is_set() or key == b"":
            vehicle.cancel()
        elif key == b"\n":
            released = len(status.job.visited)
            vehicle.release()


def _typed() -> bytes | None:
    """A line's end, b"" at the end of the input, or None. Unbuffered, so that each line ends one halt."""
    while select.select([sys.stdin], [], [], 0)[0]:
        if (byte := os.read(sys.stdin.fileno(), 1)) in (b"\n", b""):
            return byte
    return None


def _describe(status: Status, job: Progress, waiting: bool) -> str:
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
