"""What the coordinator says to each message of a client.

Every report is answered from the present state alone. A lost message, or a restart on either side, is
therefore repaired by the next report.
"""

from coordinator.records import Verdict
from coordinator.rounds import demand
from coordinator.rounds.actions import Inspect, StoreChunk
from coordinator.rounds.lifecycle import Rounds
from coordinator.rounds.twins import Twins
from shared.protocol.capabilities import needs_of
from shared.protocol.messages import (
    Chunk,
    Dismissal,
    FromClient,
    Invite,
    Message,
    Offer,
    Poll,
    Receipt,
    Report,
    Standby,
    Want,
    Will,
)
from shared.protocol.problems import explain, explain_lack


class Answers:
    def __init__(self, rounds: Rounds, max_update_bytes: int) -> None:
        self._rounds, self._presence, self._max_update_bytes = rounds, rounds.presence, max_update_bytes
        self._needs = needs_of(rounds.progress.settings)
        self._twins = Twins(rounds)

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
            self._on_chunk(client, message, now)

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
            rounds.wake()
        presence.hear_report(client, report)
        if report.activity not in ("idle", "fetching"):
            rounds.downloads.release(client)
        if lacks := report.lacks or [need for need in self._needs if need not in report.capabilities]:
            self._on_lacking(client, report, f"it {explain_lack(lacks)}; upgrade it")
        elif report.unavailable:
            self._on_unavailable(client, report)
        elif report.activity == "left":
            self._on_leaving(client, report)
        elif report.activity == "finished":
            self._on_finishing(client, report, now)
        else:
            presence.heard(client, report.activity, now)
            self._on_taking_part(client, report, now)

    def _on_taking_part(self, client: str, report: Report, now: float) -> None:
        if report.activity in ("training", "uploading") and self._is_awaited(client, report):
            assert self._rounds.open
            self._rounds.open.started.add(client)
        if report.activity in ("uploading", "declined"):
            self._on_outcome(client, report)
        elif report.activity != "training" and self._may_fetch(client, report, now):
            self._invite(client, report)
        else:
            self._stand_by(client, report)

    def _stand_by(self, client: str, report: Report) -> None:
        self._rounds.send(client, Standby, ticket=report.ticket, needs=self._needs)

    def _may_fetch(self, client: str, report: Report, now: float) -> bool:
        is_under_way = report.activity == "fetching" and self._is_current(report)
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
            last=self._rounds.open is None,
        )

    def _on_lacking(self, client: str, report: Report, reason: str) -> None:
        """The client never counts as present, so it is never drawn."""
        rounds = self._rounds
        self._presence.depart(client, "incompatible")
        self._presence.warn(client, reason)
        if rounds.open and client in rounds.open.awaited:
            rounds.settle(client, Verdict(refusal=reason))
        if report.activity != "left":
            self._stand_by(client, report)

    def _on_unavailable(self, client: str, report: Report) -> None:
        self._presence.depart(client, "unavailable")
        if self._rounds.open and client in self._rounds.open.awaited:
            self._rounds.settle(client, Verdict(refusal="it may not train now"))
        self._stand_by(client, report)

    def _on_leaving(self, client: str, report: Report) -> None:
        self._presence.depart(client, "left")
        # One that was stopped, or whose disk is full, may be back before the deadline.
        if report.problem not in ("", "storage") and self._is_awaited(client, report):
            self._rounds.settle(client, Verdict(refusal=explain(report.problem)))
        elif report.problem:
            self._rounds.note(client, explain(report.problem))

    def _on_finishing(self, client: str, report: Report, now: float) -> None:
        if self._rounds.progress.is_done and self._is_current(report):
            self._presence.depart(client, "finished")
            self._rounds.send(client, Receipt, ticket=report.ticket)
        else:
            self._presence.heard(client, "idle", now)
            self._note_own_turn(client, report)
            self._rounds.send(client, Receipt, ticket=report.ticket, refusal="the run goes on")

    def _on_outcome(self, client: str, report: Report) -> None:
        rounds = self._rounds
        if not self._is_awaited(client, report) and not self._may_be_late(client, report):
            if report.activity == "declined":
                self._note_own_turn(client, report)
            rounds.send(client, Receipt, ticket=report.ticket, refusal=self._judge_unawaited(client, report))
        elif report.activity == "declined" or report.offer is None:
            rounds.settle(client, Verdict(refusal=explain(report.problem)))
        elif refusal := self._judge_offer(report.offer):
            rounds.settle(client, Verdict(refusal=refusal))
        else:
            if rounds.progress.takes_late_updates:
                rounds.trained_in[client] = report.round
            rounds.uploads.begin(client, report.offer)
            self._stand_by(client, report)

    def _note_own_turn(self, client: str, report: Report) -> None:
        if self._is_current(report):
            self._presence.edit(client).own_round = report.round

    def _may_be_late(self, client: str, report: Report) -> bool:
        """One update is taken for each draw, so being late gives no robot more say."""
        progress, drawn = self._rounds.progress, self._presence.clients[client].drawn_round
        return (
            report.run == progress.run
            and 0 < drawn <= report.round <= progress.current_round
            and client not in self._rounds.verdicts
            and not progress.is_done
        )

    def _judge_offer(self, offer: Offer) -> str:
        if offer.update.size > self._max_update_bytes:
            return f"its update has {offer.update.size} bytes, and a whole model {self._max_update_bytes}"
        return "" if 1 <= offer.episodes <= 2**53 else "its episode count is absurd"

    def _judge_unawaited(self, client: str, report: Report) -> str:
        """The refusal, if any, of an update that is repeated, late or uninvited."""
        known, verdict = self._presence.clients[client], self._rounds.verdicts.get(client)
        is_open = self._rounds.open is not None and self._is_current(report)
        if verdict and (verdict.offer == report.offer if verdict.offer else is_open):
            return verdict.refusal
        is_included = 0 < report.round == known.included_round
        if report.run != self._rounds.progress.run:
            refusal = "its update belongs to another run"
        elif is_included and known.included_sha256 in ("", report.offer and report.offer.update.sha256):
            return ""
        elif is_included or (verdict and is_open):
            refusal = "another update under its name came first"
        elif is_open:
            refusal = f"it is not in the cohort of round {report.round}"
        else:
            refusal = f"its update is for round {report.round}, which is not open"
        self._rounds.note(client, refusal)
        return refusal

    def _on_want(self, client: str, want: Want, now: float) -> None:
        rounds = self._rounds
        if self._is_current(want) and want.sha256 == rounds.snapshot.sha256 and rounds.owes_turn(client):
            self._presence.heard(client, "fetching", now)
            rounds.downloads.hold(client, now)
            for payload in rounds.snapshot.payloads_for(want, rounds.protocol, rounds.peers, now):
                rounds.publish(client, payload)
        else:
            rounds.send(client, Poll)

    def _on_chunk(self, client: str, chunk: Chunk, now: float) -> None:
        rounds = self._rounds
        is_wanted = client in rounds.trained_in or self._is_awaited(client, chunk)
        if is_wanted and rounds.uploads.accept(client, chunk, now):
            self._presence.heard(client, "uploading", now)
            rounds.actions.append(StoreChunk(client, chunk))
            if offer := rounds.uploads.take_complete(client):
                rounds.actions.append(Inspect(client, offer))
        else:
            rounds.peers.hear_unasked(client, chunk, now)

    def _is_current(self, message: Message) -> bool:
        progress = self._rounds.progress
        return (message.run, message.round) == (progress.run, progress.current_round)

    def _is_awaited(self, client: str, message: Message) -> bool:
        open_round = self._rounds.open
        return open_round is not None and client in open_round.awaited and self._is_current(message)
