"""Shows a run's status."""

import threading
import time
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from edgenavi.cli.output import print_json, print_line, print_table

if TYPE_CHECKING:
    from coordinator.status import Status

_WATCH_SECONDS = 1.0
_COLUMNS = ("robot", "activity", "in cohort", "rounds", "up", "down", "last heard", "why not contributing")


def print_status(run: Path, json: bool, *, brief: bool = False) -> None:
    from coordinator.status import read_status

    _print(run, read_status(run), json, brief)


def watch_status(run: Path, json: bool, stop: threading.Event) -> None:
    """Prints each change of status. On a terminal it replaces the last, and in JSON it is a new line."""
    from rich.console import Console

    from coordinator.status import read_status

    shown = None
    while not stop.is_set():
        if (status := read_status(run)) != shown:
            if not json:
                Console().clear()
            _print(run, status, json, brief=False)
        if status.state == "done":
            return
        shown = status
        time.sleep(_WATCH_SECONDS)


def _print(run: Path, status: "Status", json: bool, brief: bool) -> None:
    import msgspec

    if json:
        print_json(msgspec.to_builtins(status))
        return
    state = f"{status.state} ({status.reason})" if status.reason else status.state
    planned = "" if status.rounds is None else f" of {status.rounds}"
    print_line(f"{run}: {status.round}{planned} rounds closed, {state}")
    if not brief:
        _print_details(status)


def _print_details(status: "Status") -> None:
    from rich.filesize import decimal as size

    from shared.privacy.accounting import DELTA
    from shared.protocol.messages import FAULTS

    print_line(f"model {status.model_sha256}")
    if status.checkpoints:
        print_line(f"it can be rolled back to rounds {', '.join(map(str, status.checkpoints))}")
    print_line(f"{size(status.bytes_up)} up, {size(status.bytes_down)} down")
    if status.epsilon is not None:
        print_line(f"no robot has spent more than epsilon {status.epsilon:,.2f}, at delta {DELTA:g}")
    rows = [
        (
            client.name,
            client.activity,
            "yes" if client.in_cohort else "",
            client.included,
            size(client.bytes_up),
            size(client.bytes_down),
            time.strftime("%b %d %H:%M:%S", time.localtime(client.seen_at)),
            client.reason,
        )
        for client in status.clients
    ]
    if rows:
        print_table("", _COLUMNS, rows)
    _print_bundles(status)
    for client in status.clients:
        if client.concern:
            print_line(f"Check {client.name}: {client.concern}.")
        for fault in client.faults:
            print_line(f"Check {client.name}: {FAULTS[fault]}; see its log.")


def _print_bundles(status: "Status") -> None:
    rows = [
        (
            client.name,
            str(timedelta(seconds=max(0, round(time.time() - client.bundle_at)))),
            "not shared" if client.sr is None else f"{client.sr:.0f}% of {client.held_out}",
        )
        for client in status.clients
        if client.bundle_at is not None
    ]
    if rows:
        print_table("", ["robot", "age of its bundle", "success at home"], rows)
    if status.sr is not None:
        print_line(f"{status.sr:.1f}% success over all shared episodes")
