"""Answers instructions from the newest bundle, and from the site as it is now."""

import threading
from collections.abc import Sequence
from pathlib import Path

from edge_client.runtime.answers import Plan
from edge_client.runtime.bundle import MANIFEST, is_bundle
from edge_client.runtime.policy import Policy
from edge_client.vehicles.planner import Blocked
from edgenavi.console.site import Site
from shared.errors import InputError
from shared.navigation.walks import walk_faults


class Planning:
    """`training_flags` are passed on to `edgenavi train`."""

    def __init__(self, site: Site, bundle: Path, training_flags: Sequence[str] = ()) -> None:
        self._site, self._bundle, self._training_flags = site, bundle, training_flags
        self._lock = threading.Lock()
        self._loaded: tuple[object, Policy] | None = None

    def trained_at(self) -> float | None:
        """When the bundle was written, if there is one."""
        return (self._bundle / MANIFEST).stat().st_mtime if is_bundle(self._bundle) else None

    def policy(self) -> Policy:
        with self._lock, self._site.history.lock:
            if (trained_at := self.trained_at()) is None:
                raise InputError("train first: it has not learnt this map yet")
            stamp = trained_at, self._site.history.version()
            if self._loaded is None or self._loaded[0] != stamp:
                self._loaded = stamp, Policy(self._bundle, self._site.folder, self._site.required_scan())
            return self._loaded[1]

    def training_arguments(self) -> list[str]:
        site = [f"--data={self._site.folder}", f"--scan={self._site.required_scan()}"]
        return [*site, f"--out={self._bundle}", *self._training_flags]


class JobPlanner:
    """A job keeps the map that it was sent on, but a way round a blockage takes no lane closed since."""

    def __init__(self, policy: Policy, site: Site) -> None:
        self.graph, self._policy, self._site = policy.graph, policy, site

    def reroute(
        self, stops: Sequence[str], start: str, heading: float = 0.0, blocked: Sequence[Blocked] = ()
    ) -> Plan:
        now, ids = self._site.graph(), self.graph.viewpoints
        lanes = ((ids[a], ids[b]) for a, others in enumerate(self.graph.neighbours) for b in others)
        gone = [lane for lane in lanes if walk_faults(now, lane)]
        return self._policy.reroute(stops, start, heading, [*blocked, *gone])
