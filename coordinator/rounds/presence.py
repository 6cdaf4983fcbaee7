"""Which clients are there, what they are doing, and which are likely to be back in a moment."""

import logging
from collections.abc import Iterable

from coordinator.records import DEPARTED, Client
from shared.protocol.messages import HEARTBEAT_SECONDS, Offer, Report

MAX_CLIENTS = 100_000
SILENCE_SECONDS = 3.5 * HEARTBEAT_SECONDS

_log = logging.getLogger(__name__)


class Presence:
    """A client that vanishes without a word stays expected for a grace, as it may only be restarting."""

    def __init__(self, clients: Iterable[Client], grace_seconds: float) -> None:
        self.clients = {client.name: client for client in clients}
        self.grace_seconds = grace_seconds
        self.present: dict[str, float] = {}  # when each was last heard
        self.expected = {name: 0.0 for name, known in self.clients.items() if known.activity not in DEPARTED}
        self.tickets: dict[str, int] = {}  # of each one's latest report
        self.offers: dict[str, Offer | None] = {}  # in that report
        self.changed: set[str] = set()

    def has_room_for(self, name: str) -> bool:
        return name in self.clients or len(self.clients) < MAX_CLIENTS

    def edit(self, name: str) -> Client:
        """The client's record, which will be stored again."""
        self.changed.add(name)
        return self.clients.get(name) or self.clients.setdefault(name, Client(name=name))

    def take_changed(self) -> list[Client]:
        changed, self.changed = self.changed, set()
        return [self.clients[name] for name in changed]

    def warn(self, name: str, reason: str) -> None:
        if self.edit(name).reason != reason:  # A repeat would only flood the log.
            _log.warning("%r: %s", name, reason)
        self.edit(name).reason = reason

    def hear_report(self, name: str, report: Report) -> None:
        known, health = self.edit(name), report.health
        self.tickets[name], self.offers[name] = report.ticket, report.offer
        known.bundle_at = round(known.seen_at - health.bundle_seconds) if health else None
        known.successes, known.held_out = (
            (min(health.successes, health.episodes), health.episodes) if health else (0, 0)
        )

    def heard(self, name: str, activity: str, now: float) -> None:
        if name not in self.present:
            _log.info("%r is present", name)
            if self.edit(name).activity == "incompatible":  # It has been upgraded.
                self.edit(name).reason = ""
        self.edit(name).activity = activity
        self.present[name] = now
        self.expected.pop(name, None)

    def release(self, name: str) -> None:
        """Its receipt is on the way, so it can be drawn again before it says so."""
        if self.clients[name].activity == "uploading":
            self.edit(name).activity = "idle"

    def depart(self, name: str, activity: str) -> None:
        if self.edit(name).activity != activity:
            _log.info("%r is %s", name, "gone" if activity == "left" else activity)
        self.edit(name).activity = activity
        self.present.pop(name, None)
        self.expected.pop(name, None)

    def vanish(self, name: str, now: float) -> None:
        if name in self.present:
            self.depart(name, "reconnecting")
            self.expected[name] = now + self.grace_seconds

    def expect_all(self, now: float) -> None:
        """We were away ourselves, so nothing is known of anybody."""
        self.expected = dict.fromkeys([*self.present, *self.expected], now + self.grace_seconds)
        self.present.clear()
        for name in self.expected:
            self.edit(name).activity = "reconnecting"

    def expire(self, now: float) -> None:
        for name in [name for name, heard_at in self.present.items() if now - heard_at > SILENCE_SECONDS]:
            self.vanish(name, now)
        for name in [name for name, until in self.expected.items() if now >= until]:
            self.depart(name, "lost")
