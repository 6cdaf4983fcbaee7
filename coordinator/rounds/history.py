"""What closing a round adds to the records. It is only proposed at first: a pause may stop its commit."""

from msgspec.structs import replace

from coordinator.lateness import lost_share
from coordinator.records import Progress, RoundRecord
from coordinator.rounds.actions import CloseRound
from coordinator.rounds.cohort import OpenRound
from coordinator.rounds.demand import next_schedule
from coordinator.rounds.presence import Presence


class History:
    def __init__(self, presence: Presence, bytes_up: int, bytes_down: int) -> None:
        self._presence = presence
        self._bytes_up, self._bytes_down = bytes_up, bytes_down  # in closed rounds

    def propose(
        self, progress: Progress, due: OpenRound, uploading: frozenset[str], now: float
    ) -> CloseRound:
        clients, verdicts = self._presence.clients, sorted(due.verdicts.items())
        offers = {name: verdict.offer for name, verdict in verdicts if verdict.offer}
        record = RoundRecord(
            round=due.number,
            cohort=progress.cohort,
            included=tuple(offers),
            refused={name: verdict.refusal for name, verdict in verdicts if not verdict.offer},
            missing=tuple(name for name in progress.cohort if name not in due.verdicts),
            late={name: due.number - each.late_from for name, each in verdicts if each.late_from},
            bytes_up=sum(client.bytes_up for client in clients.values()) - self._bytes_up,
            bytes_down=sum(client.bytes_down for client in clients.values()) - self._bytes_down,
            seconds=round(now - due.opened_at, 3),
            sha256="",
        )
        changed = {name: clients[name] for name in self._presence.changed}
        most_episodes = progress.settings.federation.max_episodes
        for name, offer in offers.items():
            changed[name] = replace(
                clients[name],
                included=clients[name].included + 1,
                included_round=due.number - record.late.get(name, 0),
                included_sha256=offer.update.sha256,
                own_round=0,
                was_late=name in record.late,
                episodes=max(clients[name].episodes, min(offer.episodes, most_episodes)),
            )
        schedule = next_schedule(progress, (clients | changed).values(), lost_share(record))
        return CloseRound(offers, record, list(changed.values()), schedule, uploading)

    def accept(self, closed: CloseRound) -> None:
        self._presence.clients.update({client.name: client for client in closed.clients})
        self._bytes_up += closed.record.bytes_up
        self._bytes_down += closed.record.bytes_down
