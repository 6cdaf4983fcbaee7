"""Gets the sum of a secure round's masks from its key holders. It does no I/O but logging.

    trial --no objection--> sum --all masks are here--> the round closes
    trial --a seal is rejected--> that robot is refused, and the quorum is judged again
    trial, or sum --this round has had its sum--> the round closes without any update
    trial, or sum --silence, or a refusal--> the run is stalled, and the key holder is asked again

A key holder gives one sum a round, so none is asked for it until all accept the same robots. Nothing here
is stored: after a restart the same verdicts make the same request, which gets the same response.
"""

import logging
import secrets
from collections.abc import Iterator
from typing import NamedTuple

from coordinator.records import Progress
from coordinator.rounds.traffic import Peers
from shared.privacy.keyholder_file import keyholder_name
from shared.privacy.requests import MAX_REQUEST_BYTES, Request, Response, parse_response
from shared.privacy.terms import Terms, terms_of
from shared.protocol.codec import Shapes
from shared.protocol.messages import (
    Ask,
    Chunk,
    FromKeyHolder,
    MalformedError,
    Message,
    Offer,
    Reply,
    join_frame,
    parse_from_keyholder,
    quoted,
)
from shared.protocol.transfer import LEAST_PATIENCE_SECONDS, Download, Peer, chunks_for, describe
from shared.settings.schema import Settings

_STALL_SECONDS = 5.0  # of waiting, before `status` says so
_RETRY_SECONDS = 10.0

_log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """What the key holders' answers so far mean for the round."""

    refusals: dict[str, str]  # the robots to leave out, with the reason
    responses: tuple[bytes, ...] | None = None  # None until the round can close; empty if it closes empty


class Unmasking:
    def __init__(self, settings: Settings, shapes: Shapes, peers: Peers) -> None:
        self.keyholders = [keyholder_name(key) for key in settings.privacy.keyholders]
        self.stall = ""  # why the key holders give no sum; empty if they do
        self._shapes, self._peers = shapes, peers
        self._asked_for: tuple[Terms, dict[str, Offer]] | None = None
        self._exchanges: dict[str, _Exchange] = {}
        self._is_trial, self._asked_at = True, 0.0

    def receive(self, keyholder: str, payload: bytes, now: float) -> list[Chunk]:
        """Takes a key holder's message, and returns the chunks of the request that it asks for, if any."""
        try:
            message = parse_from_keyholder(payload)
        except MalformedError as error:
            _log.warning("a message of %s was refused: %s", keyholder, error)
            return []
        return self._exchanges[keyholder].receive(message, now) if keyholder in self._exchanges else []

    def advance(self, progress: Progress, offers: dict[str, Offer], now: float) -> Outcome:
        """Asks for the sum of these updates, which are in order of name, or judges the responses."""
        number = progress.current_round
        terms = terms_of(progress.settings, progress.run, number, progress.model.sha256, self._shapes)
        if (terms, offers) != self._asked_for:
            self._ask(terms, offers, now, is_trial=True)
        blobs = {name: each.response for name, each in self._exchanges.items() if each.response is not None}
        if len(blobs) == len(self.keyholders):
            return self._judge(terms, offers, blobs, now)
        if now >= self._asked_at + _STALL_SECONDS:
            silent = ", ".join(name for name in self.keyholders if name not in blobs)
            self._note_stall(f"round {number} waits for an answer from the key holder {silent}")
        return Outcome({})

    def messages(self, now: float) -> Iterator[tuple[str, Message]]:
        """Yields what is to be sent now, with the name of the key holder that is to get it."""
        for name, exchange in self._exchanges.items():
            yield from ((name, message) for message in exchange.messages(now))

    def cancel(self) -> None:
        """No round is due, or it is no longer."""
        self._asked_for, self._exchanges, self.stall = None, {}, ""

    def _note_stall(self, reason: str) -> None:
        if reason != self.stall:
            _log.warning("%s", reason)
        self.stall = reason

    def _judge(self, terms: Terms, offers: dict[str, Offer], blobs: dict[str, bytes], now: float) -> Outcome:
        responses = {name: self._read(blob, terms) for name, blob in blobs.items()}
        for name, response in responses.items():
            if response.is_spent:
                return Outcome(dict.fromkeys(offers, f"{name} has given this round's sum before"), ())
        rejected = {
            robot: f"{name} rejects it: {quoted(response.rejected[place])}"
            for name, response in responses.items()
            for place, robot in enumerate(offers)
            if place in response.rejected
        }
        refusals = [f"{name} says {quoted(each.refusal)}" for name, each in responses.items() if each.refusal]
        if rejected:
            self._asked_for = None
        elif refusals:
            self._note_stall(f"round {terms.round} gets no sum: {'; '.join(refusals)}")
            if now >= self._asked_at + _RETRY_SECONDS:
                self._ask(terms, offers, now, is_trial=True)
        elif self._is_trial:
            self._ask(terms, offers, now, is_trial=False)
        else:
            self.stall = ""
            return Outcome({}, tuple(blobs.values()))
        return Outcome(rejected)

    def _read(self, blob: bytes, terms: Terms) -> Response:
        try:
            response, masks = parse_response(blob)
        except MalformedError:
            return Response(refusal="something that is no response")
        has_no_masks = self._is_trial or response.refusal or response.rejected
        if has_no_masks or len(masks) == terms.size * terms.bits // 8:
            return response
        return Response(refusal="masks of the wrong size")

    def _ask(self, terms: Terms, offers: dict[str, Offer], now: float, *, is_trial: bool) -> None:
        self._asked_for, self._is_trial, self._asked_at = (terms, offers), is_trial, now
        largest = MAX_REQUEST_BYTES + terms.size * terms.bits // 8
        for place, name in enumerate(self.keyholders):
            seals = tuple(offer.seals[place] for offer in offers.values())
            request = join_frame(Request(terms=terms, seals=seals, is_trial=is_trial))
            self._exchanges[name] = _Exchange(request, largest, self._peers.of(name), now)


class _Exchange:
    """One request to one key holder, which is repeated until the response is whole."""

    def __init__(self, request: bytes, max_response_bytes: int, peer: Peer, now: float) -> None:
        self.response: bytes | None = None
        self._request, self._max_response_bytes, self._peer = request, max_response_bytes, peer
        self._ask, self._ask_at = Ask(ticket=secrets.randbits(48), request=describe(request)), now
        self._download: Download | None = None

    def messages(self, now: float) -> Iterator[Message]:
        if self.response is not None:
            return
        if self._download and (want := self._download.ask(now)):
            yield want
        # It goes on asking while it fetches, as a key holder that has restarted knows of no request.
        if now >= self._ask_at:
            self._ask_at = now + LEAST_PATIENCE_SECONDS
            yield self._ask

    def receive(self, message: FromKeyHolder, now: float) -> list[Chunk]:
        if isinstance(message, Reply):
            is_ours = message.ticket == self._ask.ticket and message.response.size <= self._max_response_bytes
            if is_ours and not (self._download and self._download.blob == message.response):
                self._download = Download(message.response, self._peer)
        elif isinstance(message, Chunk):
            if self._download and self.response is None:
                self.response = self._download.accept(message, now)
        elif message.sha256 == self._ask.request.sha256:
            return chunks_for(message, self._request)
        return []
