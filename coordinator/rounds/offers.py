"""What becomes of an update that a client offers: it is fetched, or gets its receipt at once."""

from coordinator.records import Verdict
from coordinator.rounds.actions import Inspect, StoreChunk
from coordinator.rounds.lifecycle import Rounds
from shared.protocol.messages import (
    PROBLEMS,
    Chunk,
    Offer,
    Receipt,
    Report,
)


def explain(problem: str) -> str:
    return f"{PROBLEMS.get(problem, PROBLEMS['error'])}; see its log"


class Offers:
    def __init__(self, rounds: Rounds, max_update_bytes: int) -> None:
        self._rounds, self._presence, self._max_update_bytes = rounds, rounds.presence, max_update_bytes

    def receive(self, client: str, report: Report) -> bool:
        """Whether the update is being fetched. If not, the turn is over."""
        rounds = self._rounds
        if not self._rounds.is_awaited(client, report) and not self._may_be_late(client, report):
            rounds.send(client, Receipt, ticket=report.ticket, refusal=self._judge_unawaited(client, report))
        elif report.activity == "declined" or report.offer is None:
            rounds.settle(client, Verdict(refusal=explain(report.problem)))
        elif refusal := self._judge_offer(report.offer):
            rounds.settle(client, Verdict(refusal=refusal))
        else:
            if rounds.progress.takes_late_updates:
                rounds.trained_in[client] = report.round
            rounds.uploads.begin(client, report.offer)
            return True
        return False

    def receive_chunk(self, client: str, chunk: Chunk, now: float) -> None:
        rounds = self._rounds
        is_wanted = client in rounds.trained_in or self._rounds.is_awaited(client, chunk)
        if is_wanted and rounds.uploads.accept(client, chunk, now):
            self._presence.heard(client, "uploading", now)
            rounds.actions.append(StoreChunk(client, chunk))
            if offer := rounds.uploads.take_complete(client):
                rounds.actions.append(Inspect(client, offer))
        else:
            rounds.peers.hear_unasked(client, chunk, now)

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
        is_open = self._rounds.open is not None and self._rounds.is_current(report)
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
