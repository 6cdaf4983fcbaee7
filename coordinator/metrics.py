"""A run's status for Prometheus. Dashboards and alerts depend on these names, so none may change."""

import logging
import os
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, generate_latest, start_http_server
from prometheus_client.metrics_core import Metric

from coordinator.access.accounts import Roster
from coordinator.status import Status, read_status
from coordinator.store.database import open_database
from shared.errors import EdgenaviError, InputError
from shared.protocol.messages import FAULTS

_STATES = ("waiting", "running", "idle", "paused", "done")
_METRICS = {
    "run_readable": "1 if the run's folder could be read; if not, no other metric is given.",
    "run_state": "1 for the state that `coordinator status` shows.",
    "coordinator_serving": "1 while a coordinator serves the run.",
    "broker_connected": "1 while the serving coordinator is connected to its broker.",
    "rounds_total": "Rounds closed.",
    "transferred_bytes_total": "Bytes from robots (up) and to them (down).",
    "privacy_epsilon": "The most that any robot has spent in this run, under differential privacy.",
    "success_ratio": "Success rate over all held-out episodes of the robots that share theirs.",
    "robot_success_ratio": "Success rate of the robot's bundle at its own site, if it shares that.",
    "robot_held_out_episodes": "Episodes behind the robot's success rate.",
    "robot_bundle_timestamp_seconds": "When the model in the robot's bundle was exported.",
    "robot_last_heard_timestamp_seconds": "When the coordinator last heard the robot.",
    "robot_concern": "1 if the robot's updates often stand out.",
    "robot_fault": "1 while the robot reports this fault.",
}

_Sample = tuple[str, dict[str, str], float | None]  # a name, labels and a value; None is left out

_log = logging.getLogger(__name__)


class _RunCollector:
    """Reads the folder at each scrape, so it needs no coordinator."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._logged_error = folder, ""
        # The folder's name tells runs apart in one node_exporter, and is known even if the run is damaged.
        self._run = os.fsencode(folder.absolute().name).decode(errors="replace")

    def collect(self) -> Iterator[Metric]:
        metrics: dict[str, Metric] = {}
        for name, labels, value in self._read():
            if value is None:
                continue
            if name not in metrics:
                kind = "counter" if name.endswith("_total") else "gauge"
                metrics[name] = Metric(f"edgenavi_{name.removesuffix('_total')}", _METRICS[name], kind)
            metrics[name].add_sample(f"edgenavi_{name}", {"run": self._run} | labels, value)
        yield from metrics.values()

    def _read(self) -> list[_Sample]:
        try:
            status, revoked = read_status(self._folder), Roster(self._folder).revoked()
            with open_database(self._folder) as database:
                heartbeat = database.heartbeat()
        except (EdgenaviError, OSError) as error:
            if str(error) != self._logged_error:  # A repeat would only flood the log.
                _log.warning("%s", error)
            self._logged_error = str(error)
            return [("run_readable", {}, False)]
        self._logged_error = ""
        is_connected = heartbeat.broker_lost_at is None if heartbeat and status.serving else None
        return [
            ("run_readable", {}, True),
            ("broker_connected", {}, is_connected),
            *_samples(status, revoked),
        ]


def _samples(status: Status, revoked: Set[str]) -> Iterator[_Sample]:
    for state in _STATES:
        yield "run_state", {"state": state}, state == status.state
    yield "coordinator_serving", {}, status.serving
    yield "rounds_total", {}, status.round
    yield "transferred_bytes_total", {"direction": "up"}, status.bytes_up
    yield "transferred_bytes_total", {"direction": "down"}, status.bytes_down
    yield "privacy_epsilon", {}, status.epsilon
    yield "success_ratio", {}, _ratio(status.sr)
    for client in status.clients:
        if client.name in revoked:  # Its silence must raise no alert.
            continue
        robot = {"robot": client.name}
        yield "robot_success_ratio", robot, _ratio(client.sr)
        yield "robot_held_out_episodes", robot, client.held_out or None
        yield "robot_bundle_timestamp_seconds", robot, client.bundle_at
        yield "robot_last_heard_timestamp_seconds", robot, client.seen_at
        yield "robot_concern", robot, bool(client.concern)
        for fault in FAULTS:
            yield "robot_fault", robot | {"fault": fault}, fault in client.faults


def _ratio(percent: float | None) -> float | None:
    return None if percent is None else percent / 100


def format_metrics(folder: Path) -> bytes:
    """Returns the metrics in Prometheus's text format, which is UTF-8 whatever the locale."""
    return generate_latest(_registry(folder))


@contextmanager
def serve_metrics(folder: Path, listen: str) -> Iterator[int]:
    """Serves the metrics at `listen`, which is [HOST:]PORT. Yields the port, a free one if 0 is given."""
    host, _, port = listen.rpartition(":")
    if not port.isdecimal() or len(port) > 5 or int(port) > 65535 or "/" in host:
        raise InputError(f"--listen takes [HOST:]PORT, such as 9464 or 0.0.0.0:9464, not {listen!r}")
    host, registry = host or "127.0.0.1", _registry(folder)
    try:
        server, _ = start_http_server(int(port), host.strip("[]"), registry)
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}") from None
    with server:
        _log.info("metrics are at http://%s:%d/metrics", host, server.server_port)
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _registry(folder: Path) -> CollectorRegistry:
    if not folder.is_dir():
        raise InputError(f"{folder}: is not a run; `edgenavi coordinator init` makes one")
    registry = CollectorRegistry()
    registry.register(_RunCollector(folder))
    return registry
