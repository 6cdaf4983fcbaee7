"""What the coordinator says to each message of a client.

Every report is answered from the present state alone. A lost message, or a restart on either side, is
therefore repaired by the next report.
"""

from coordinator.records import Verdict
from coordinator.rounds import demand
from coordinator.rounds.lifecycle import Rounds
from coordinator.rounds.offers import Offers, explain
from coordinator.rounds.twins import Twins
from shared.protocol.messages import (
    Dismissal,
    FromClient,
    Invite,
    Poll,
    Receipt,
    Report,
    Standby,
    Want,
    Will,
)


class Answers:
    def __init__(self, rounds: Rounds, max_update_bytes: int) -> None:
        self._rounds, self._presence = rounds, rounds.presence
        self._offers, self._twins = Offers(rounds, max_update_bytes), Twins(rounds)

    def receive(self, client: str, message: FromClient, now: float) -> None:
        if isinstance(message, Report):
            if not self._twins.turn_away(client, message, now):
                self._on_report(client, message, now)
        elif client not in self._presence.present:
            if isinstance(message, Will) and self._presence.clients[client].activity == "unavailable":
                self._presence.depart(client, "lost")
        elif isinstance(message, Will):
            self._presence.vanish(client, now)
            self._rounds.peers.hear_will(client)
            self._rounds.send(client, Poll)  # The will may be that of a process that has a successor already.
        elif isinstance(message, Want):
            self._on_want(client, message, now)
        else:
            self._offers.receive_chunk(client, message, now)

    def dismiss(self, client: str, message: FromClient) -> None:
        self._rounds.revoke(client)
        if isinstance(message, Report):
            self._rounds.send(client, Dismissal, ticket=message.ticket)

    def _on_report(self, client: str, report: Report, now: float) -> None:
        rounds, presence, known = self._rounds, self._presence, self._presence.edit(client)
        is_new_step = client not in presence.present or presence.tickets[client] != report.ticket
        if is_new_step:
            rounds.uploads.renew(client)
        if demand.hear_revision(known, report.revision) or (is_new_step and known.turns_due):
            rounds.drawing.wake()
        presence.hear_report(client, report)
        if report.activity not in ("idle", "fetching"):
            rounds.downloads.release(client)
        if report.activity == "unavailable":
            self._on_unavailable(client, report)
        elif report.activity == "left":
            self._on_leaving(client, report)
        elif report.activity == "finished":
            self._on_finishing(client, report, now)
        else:
            presence.heard(client, report.activity, now)
            self._on_taking_part(client, report, now)

    def _on_taking_part(self, client: str, report: Report, now: float) -> None:
        rounds = self._rounds
        if rounds.open and rounds.is_awaited(client, report):
            if report.activity in demand.BUSY and rounds.progress.takes_late_updates:
                rounds.open.started.add(client)
        elif report.activity == "declined" and report.problem == "diverged":
            self._note_own_turn(client, report)
        if report.activity in ("uploading", "declined"):
            if self._offers.receive(client, report):
                self._stand_by(client, report)
        elif report.activity != "training" and self._may_fetch(client, report, now):
            self._invite(client, report)
        else:
            self._stand_by(client, report)

    def _may_fetch(self, client: str, report: Report, now: float) -> bool:
        is_under_way = report.activity == "fetching" and self._rounds.is_current(report)
        return self._rounds.owes_turn(client) and (is_under_way or self._rounds.downloads.admit(client, now))

    def _invite(self, client: str, report: Report) -> None:
        progress = self._rounds.progress
        self._rounds.send(
            client,
            Invite,
            ticket=report.ticket,
            settings=progress.settings,
            model=progress.model,
            deflated=self._rounds.snapshot.deflated,
            included=self._presence.clients[client].included_round,
            is_last=not self._rounds.awaits(client),
        )

    def refuse_protocol(self, client: str, reason: str) -> None:
        """The client never counts as present, so it is never drawn. The poll tells it our number."""
        rounds = self._rounds
        self._presence.depart(client, "incompatible")
        self._presence.warn(client, reason)
        if rounds.awaits(client):
            rounds.settle(client, Verdict(refusal=reason))
        rounds.send(client, Poll)

    def _on_unavailable(self, client: str, report: Report) -> None:
        self._presence.depart(client, "unavailable")
        if self._rounds.awaits(client):
            self._rounds.settle(client, Verdict(refusal="it may not train now"))
        self._stand_by(client, report)

    def _on_leaving(self, client: str, report: Report) -> None:
        self._presence.depart(client, "left")
        # One that was stopped, or whose disk is full, may be back before the deadline.
        if report.problem not in ("", "storage") and self._rounds.is_awaited(client, report):
            self._rounds.settle(client, Verdict(refusal=explain(report.problem)))
        elif report.problem:
            self._rounds.note(client, explain(report.problem))

    def _on_finishing(self, client: str, report: Report, now: float) -> None:
        if self._rounds.progress.is_done and self._rounds.is_current(report):
            self._presence.depart(client, "finished")
            self._rounds.send(client, Receipt, ticket=report.ticket)
        else:
            self._presence.heard(client, "idle", now)
            self._note_own_turn(client, report)
            self._rounds.send(client, Receipt, ticket=report.ticket, refusal="the run goes on")

    def _note_own_turn(self, client: str, report: Report) -> None:
        if self._rounds.is_current(report):
            self._presence.edit(client).own_round = report.round

    def _on_want(self, client: str, want: Want, now: float) -> None:
        rounds = self._rounds
        if (
            self._rounds.is_current(want)
            and want.sha256 == rounds.snapshot.sha256
            and rounds.owes_turn(client)
        ):
            self._presence.heard(client, "fetching", now)
            rounds.downloads.hold(client, now)
            for payload in rounds.snapshot.payloads_for(want, rounds.peers, now):
                rounds.publish(client, payload)
        else:
            rounds.send(client, Poll)

    def _stand_by(self, client: str, report: Report) -> None:
        continuous = self._rounds.progress.settings.federation.continuous
        self._rounds.send(client, Standby, ticket=report.ticket, continuous=continuous)
