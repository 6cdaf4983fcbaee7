"""Serves a key holder on a broker. It uses a robot's topics, and so a robot's kind of account.

    Ask --fetch the request--> judge, and commit a sum to the history --Reply--> the response is fetched

The coordinator repeats its `Ask` until it has the response, so a restart loses nothing.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from coordinator.keyholder.folder import KeyHolderFolder, SumHistory
from shared.mqtt.address import Address
from shared.mqtt.connection import Received
from shared.mqtt.credentials import Credentials
from shared.mqtt.link import Link
from shared.mqtt.topics import DEFAULT_FLEET, Topics
from shared.privacy.requests import MAX_REQUEST_BYTES, Request, Response, parse_request
from shared.privacy.seals import Contents, unseal
from shared.privacy.terms import Terms, layer_mask, layer_noise
from shared.protocol.messages import (
    Ask,
    Chunk,
    MalformedError,
    Message,
    OtherProtocolError,
    Reply,
    ToKeyHolder,
    Want,
    encode_message,
    join_frame,
    parse_to_keyholder,
)
from shared.protocol.transfer import Download, Peer, chunks_for, describe
from shared.storage import lock_folder

_WAKE_SECONDS = 0.5

_log = logging.getLogger(__name__)


def serve(
    folder: KeyHolderFolder,
    address: Address,
    credentials: Credentials,
    *,
    fleet: str = DEFAULT_FLEET,
    stop: threading.Event,
    was_moved: bool = False,
) -> int:
    """Serves until `stop` is set, and returns how many sums it gave."""
    topics = Topics(fleet)
    link = Link(address, credentials, name=folder.name, subscriptions=[topics.to_client(folder.name)])
    publish = partial(link.publish, topics.from_client(folder.name))
    with lock_folder(folder.path):
        history = SumHistory(folder.path, was_moved=was_moved)
        service = Service(folder, history, clock=time.monotonic, publish=publish)
        _log.info("%s is serving fleet %r on %s", folder.name, fleet, address)
        with link:
            while not stop.is_set():
                if isinstance(event := link.receive(_WAKE_SECONDS), Received):
                    service.receive(event.payload)
                service.tick()
    return service.sums


class Service:
    """A key holder's side of the protocol, which knows its folder but no broker."""

    def __init__(
        self,
        folder: KeyHolderFolder,
        history: SumHistory,
        *,
        clock: Callable[[], float],
        publish: Callable[[bytes], None],
    ) -> None:
        self.sums = 0
        self._folder, self._history, self._clock, self._publish = folder, history, clock, publish
        self._coordinator = Peer()
        self._ask: Ask | None = None
        self._download: Download | None = None
        self._reply: Reply | None = None
        self._response = b""
        self._advice = ""  # the latest that was logged about a coordinator of another protocol

    def receive(self, payload: bytes) -> None:
        try:
            self._on_message(parse_to_keyholder(payload))
            self._advice = ""
        except OtherProtocolError as error:
            if (advice := error.advice("the coordinator", "this key holder")) != self._advice:
                _log.warning("%s; until then it gives no sum", advice)
            self._advice = advice
        except MalformedError as error:
            _log.warning("a message from the coordinator was refused: %s", error)

    def tick(self) -> None:
        if self._download and (want := self._download.ask(self._clock())):
            self._send(want)

    def respond(self, blob: bytes) -> bytes:
        request = parse_request(blob)
        terms, sha256 = request.terms, describe(join_frame(replace(request, is_trial=False))).sha256
        if (given := self._history.response_to(sha256)) is not None:
            return join_frame(Response()) if request.is_trial else given
        if self._history.is_spent(terms):
            _log.warning("round %d of run %s has had its sum, and gets no other", terms.round, terms.run)
            return join_frame(Response(refusal="this round has had its sum", is_spent=True))
        robots = check_request(request, self._folder)
        if isinstance(robots, Response):
            reason = robots.refusal or "; ".join(sorted({*robots.rejected.values()}))
            _log.warning("round %d: a request was turned down: %s", terms.round, reason)
            return join_frame(robots)
        if request.is_trial:
            return join_frame(Response())
        self._history.spend(terms, sha256, response := sum_masks(robots, terms))
        _log.info("round %d: summed the masks of %d robots", terms.round, len(robots))
        self.sums += 1
        return response

    def _on_message(self, message: ToKeyHolder) -> None:
        if isinstance(message, Want):
            if self._reply and message.sha256 == self._reply.response.sha256:
                self._send(*chunks_for(message, self._response))
        elif isinstance(message, Chunk):
            if self._ask and self._download and (blob := self._download.accept(message, self._clock())):
                self._download = None
                self._response = self.respond(blob)
                self._reply = Reply(ticket=self._ask.ticket, response=describe(self._response))
                self._send(self._reply)
        elif message.request.size > MAX_REQUEST_BYTES:
            raise MalformedError(f"its request is over {MAX_REQUEST_BYTES} bytes")
        elif message != self._ask:
            self._ask, self._reply = message, None
            self._download = Download(message.request, self._coordinator)
        elif self._reply:
            self._send(self._reply)

    def _send(self, *messages: Message) -> None:
        for message in messages:
            self._publish(encode_message(message))


def check_request(request: Request, folder: KeyHolderFolder) -> list[Contents] | Response:
    """Returns the contents of the request's seals, or else a response that turns it down."""
    if shortfall := request.terms.protection.shortfall(folder.public.floor):
        return Response(refusal=shortfall)
    opened: dict[bytes, Contents] = {}
    rejected, admitted = {}, set(folder.admitted().values())
    for index, sealed in enumerate(request.seals):
        if sealed.robot not in admitted:
            rejected[index] = "it is not admitted"
        elif sealed.robot in opened:
            rejected[index] = "another robot has the same admission"
        else:
            try:
                opened[sealed.robot] = unseal(sealed, request.terms, folder.private_key)
            except MalformedError as error:
                rejected[index] = str(error)
    if rejected:
        return Response(rejected=rejected)
    if len(opened) < request.terms.protection.min_senders:
        return Response(refusal=f"{len(opened)} robots are too few")
    return list(opened.values())


def sum_masks(robots: Sequence[Contents], terms: Terms) -> bytes:
    """Returns the encoded response, with the sum of the robots' masks minus noise.

    The coordinator subtracts that from the sum of the masked updates, which leaves their sum plus the noise.
    """
    counts = Counter(layer for robot in robots for layer in robot.layers)
    senders = {layer: count for layer, count in counts.items() if count >= terms.protection.min_senders}
    masks = np.zeros(terms.size, terms.dtype)
    for layer, place in terms.slices().items():
        if layer.name in senders:
            for robot in robots:
                masks[place] += layer_mask(robot.seed, layer, terms)
            masks[place] -= layer_noise(layer, terms)
    # The layers are sorted, since the counter's order would show which ones the first robot shares.
    return join_frame(Response(senders=dict(sorted(senders.items()))), masks.tobytes())
