"""What happens between a secure round's being due and its closing. It does no I/O but logging.

    due --stragglers are shut out, durably--> trial --no objection--> sum --all masks are here--> close
    trial --a seal is rejected--> that robot is refused, and the quorum is judged again
    trial, or sum --this round has had its sum--> close without any update
    trial, or sum --silence, or a refusal--> the run is stalled, and the key holder is asked again

A key holder gives one sum a round, so none is asked for it until all accept the same robots. Nothing here
is stored: after a restart the same verdicts make the same request, which gets the same response.
"""

import logging
import secrets
from typing import NamedTuple

from coordinator.records import Verdict
from coordinator.rounds.actions import Publish, StoreStall
from coordinator.rounds.cohort import OpenRound
from coordinator.rounds.lifecycle import Rounds
from coordinator.secure.inquiry import Inquiry
from shared.privacy.keyholder_file import keyholder_name
from shared.privacy.requests import MAX_REQUEST_BYTES, Request, Response, encode_request, parse_response
from shared.privacy.terms import Terms, terms_of
from shared.protocol.codec import Shapes
from shared.protocol.framing import MalformedError, quoted
from shared.protocol.messages import Offer, encode_message, parse_from_keyholder

_STALL_SECONDS = 5.0  # of waiting, before `status` says so
_RETRY_SECONDS = 10.0

_log = logging.getLogger(__name__)


class _Subject(NamedTuple):
    terms: Terms
    offers: dict[str, Offer]  # in order of name


class Unmasking:
    def __init__(self, rounds: Rounds, shapes: Shapes) -> None:
        self.keyholders = [keyholder_name(key) for key in rounds.progress.settings.privacy.keyholders]
        self._rounds, self._shapes = rounds, shapes
        self._subject: _Subject | None = None
        self._inquiries: dict[str, Inquiry] = {}
        self._is_trial, self._asked_at = True, 0.0
        self._stall: str | None = None

    def receive(self, keyholder: str, payload: bytes, now: float) -> None:
        try:
            message = parse_from_keyholder(payload)
        except MalformedError as error:
            _log.warning("a message of %s was refused: %s", keyholder, error)
            return
        if inquiry := self._inquiries.get(keyholder):
            for chunk in inquiry.receive(message, now):
                self._rounds.actions.append(Publish(keyholder, encode_message(chunk)))

    def tick(self, due: OpenRound | None, now: float) -> tuple[bytes, ...] | None:
        """Every key holder's response once the round can close, or none if it is to close empty."""
        if due is None:
            self._subject, self._inquiries = None, {}
            self._report_stall("")
            return None
        for client in sorted(due.awaited):
            self._rounds.settle(client, Verdict(refusal=f"it missed the deadline of round {due.number}"))
        progress = self._rounds.progress
        terms = terms_of(progress.settings, progress.run, due.number, progress.model.sha256, self._shapes)
        offers = {name: verdict.offer for name, verdict in sorted(due.verdicts.items()) if verdict.offer}
        if (subject := _Subject(terms, offers)) != self._subject:
            self._ask(subject, now, is_trial=True)
        responses = tuple(each.response for each in self._inquiries.values() if each.response is not None)
        if len(responses) == len(self.keyholders):
            return self._judge(subject, responses, now)
        self._send(now)
        if now >= self._asked_at + _STALL_SECONDS:
            silent = ", ".join(name for name, inquiry in self._inquiries.items() if inquiry.response is None)
            self._report_stall(f"round {due.number} waits for an answer from the key holder {silent}")
        return None

    def _judge(self, subject: _Subject, blobs: tuple[bytes, ...], now: float) -> tuple[bytes, ...] | None:
        responses = dict(zip(self.keyholders, (self._read(b, subject.terms) for b in blobs), strict=True))
        for name, response in responses.items():
            if response.is_spent:
                for client in subject.offers:
                    self._rounds.settle(client, Verdict(refusal=f"{name} has given this round's sum before"))
                return ()
        rejected = {
            client: f"{name} rejects it: {quoted(response.rejected[place])}"
            for name, response in responses.items()
            for place, client in enumerate(subject.offers)
            if place in response.rejected
        }
        refusals = [f"{name} says {quoted(each.refusal)}" for name, each in responses.items() if each.refusal]
        if rejected:
            for client, reason in rejected.items():
                self._rounds.settle(client, Verdict(refusal=reason))
            self._subject = None
        elif refusals:
            self._report_stall(f"round {subject.terms.round} gets no sum: {'; '.join(refusals)}")
            if now >= self._asked_at + _RETRY_SECONDS:
                self._ask(subject, now, is_trial=True)
        elif self._is_trial:
            self._ask(subject, now, is_trial=False)
        else:
            self._report_stall("")
            return blobs
        return None

    def _read(self, blob: bytes, terms: Terms) -> Response:
        try:
            response, masks = parse_response(blob)
        except MalformedError:
            return Response(refusal="something that is no response")
        has_no_masks = self._is_trial or response.refusal or response.rejected
        if has_no_masks or len(masks) == terms.size * terms.bits // 8:
            return response
        return Response(refusal="masks of the wrong size")

    def _ask(self, subject: _Subject, now: float, *, is_trial: bool) -> None:
        self._subject, self._is_trial, self._asked_at = subject, is_trial, now
        for place, name in enumerate(self.keyholders):
            seals = tuple(offer.seals[place] for offer in subject.offers.values())
            request = encode_request(Request(terms=subject.terms, seals=seals, is_trial=is_trial))
            largest = MAX_REQUEST_BYTES + subject.terms.size * subject.terms.bits // 8
            self._inquiries[name] = Inquiry(
                request, secrets.randbits(48), largest, self._rounds.peers.of(name), now
            )
        self._send(now)

    def _send(self, now: float) -> None:
        for name, inquiry in self._inquiries.items():
            self._rounds.actions.extend(Publish(name, encode_message(each)) for each in inquiry.tick(now))

    def _report_stall(self, reason: str) -> None:
        if reason != self._stall:
            self._stall = reason
            self._rounds.actions.append(StoreStall(reason))
            if reason:
                _log.warning("%s", reason)
