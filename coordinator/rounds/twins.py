"""Tells two robots with one name from one that has restarted.

Either way, another process is suddenly heard under the name, and it is believed. But all that listen under
the name are polled with its ticket, and only one that was there before it and still lives answers `outlived`.
"""

from coordinator.rounds.lifecycle import Rounds
from shared.protocol.messages import PROBLEMS, Poll, Receipt, Report, Standby, is_same_process

_POLL_SECONDS = 5.0  # Until the matter is settled, each poll would bring two more.


class Twins:
    def __init__(self, rounds: Rounds) -> None:
        self._rounds, self._presence = rounds, rounds.presence
        self._seconds: dict[str, int] = {}  # by name: a ticket of the process that came second
        self._poll_at: dict[str, float] = {}

    def turn_away(self, client: str, report: Report, now: float) -> bool:
        """Whether the report is a second robot's, which has then been answered."""
        if client not in self._presence.present and self._presence.clients[client].activity != "unavailable":
            self._seconds.pop(client, None)
        elif client in self._seconds and is_same_process(self._seconds[client], report.ticket):
            self._answer(client, report)
            return True
        elif report.outlived is not None:
            self._seconds[client] = report.outlived
            self._rounds.send(client, Poll)
        elif self._is_newcomer(client, report) and now >= self._poll_at.get(client, now):
            self._poll_at[client] = now + _POLL_SECONDS
            self._rounds.send(client, Poll, newcomer=report.ticket)
        return False

    def _is_newcomer(self, client: str, report: Report) -> bool:
        return not is_same_process(self._presence.tickets.get(client, report.ticket), report.ticket)

    def _answer(self, client: str, report: Report) -> None:
        if report.activity == "left":
            self._presence.warn(client, PROBLEMS["name"])
        elif report.offer:
            self._rounds.send(client, Receipt, ticket=report.ticket, refusal="another robot has its name")
        else:
            self._rounds.send(client, Standby, ticket=report.ticket, name_taken=True)
