"""Takes a robot's turn: from its stored state and the global model to a new state and an upload."""

import dataclasses
import logging
import math
import queue
import threading
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import NamedTuple

from msgspec.structs import replace

from edge_client.federation.machine import TakeTurn
from edge_client.federation.store import ClientStore, Stored, TurnRecord
from edge_client.federation.upload import build_upload, clipped_integers, mask, shared_delta
from edge_client.federation.words import withheld_word_layers
from edge_client.turn import Learner, PersonalState, Trained, Turn, UnfitError
from shared.errors import EdgenaviError
from shared.privacy.accounting import gives_privacy
from shared.privacy.terms import terms_of
from shared.protocol.codec import Encoded, decode, deflate, inflate, is_encodable
from shared.protocol.messages import Invite, MalformedError
from shared.protocol.transfer import describe
from shared.settings.schedule import name_round
from shared.weights import Weights, layers_of

_log = logging.getLogger(__name__)


class Taken(NamedTuple):
    """The result of a turn, before it is stored."""

    turn: Turn
    trained: Trained | None  # None if training diverged in a secure run, where the robot then sends zeros
    stored: Stored


def take_turn(
    store: ClientStore,
    learner: Learner,
    name: str,
    pinned: frozenset[str],
    invite: Invite,
    download: bytes,
    *,
    shares_words: bool = False,
) -> Taken | None:
    """Trains on the downloaded model, and returns the turn for the caller to commit.

    If training diverges, the robot keeps the state that it had. A run without key holders then gets None.
    """
    weights = _global_weights(invite, download)
    turn = Turn(invite.settings, name, invite.round, weights, pinned, invite.is_last, shares_words)
    private, residual = PersonalState(), {}
    if before := store.load(invite.run):
        was_included = invite.included == before.record.round and not before.record.is_last
        private = before.private
        residual = before.residual_if_included if was_included else before.residual_otherwise
    elif store.latest and (earlier := store.load(store.latest.run)):
        private = _carried_over(earlier, turn)
    trained = learner.take_turn(turn, private)
    record = TurnRecord(
        run=invite.run,
        client=name,
        settings=invite.settings,
        round=invite.round,
        model_sha256=invite.model.sha256,
        episodes=int(trained.episodes),
        layers=(),
        last=turn.is_last,
    )
    is_secure = bool(turn.settings.privacy.keyholders)
    if not _is_finite(trained.private):
        if turn.is_last and not is_secure and not turn.settings.federation.continuous:
            raise UnfitError("training diverged in the last turn; the state before it is kept", "diverged")
        _log.warning("round %d: training diverged, so the turn is dropped and nothing is learnt", turn.round)
        if not is_secure:
            return None
        # A coordinator could craft a model that diverges on one word, to learn whether a robot uses that
        # word. So it must see a turn like any other.
        untrained = PersonalState(weights)
        zeros = shared_delta(untrained, weights, _never_sent(turn))
        return Taken(turn, None, _masked(store, record, private if private.turns else untrained, zeros, turn))
    if is_secure:
        delta = shared_delta(trained.private, weights, _never_sent(turn))
        return Taken(turn, trained, _masked(store, record, trained.private, delta, turn))
    return Taken(turn, trained, _plain(record, trained.private, residual, turn))


def _never_sent(turn: Turn) -> frozenset[str]:
    """Returns the layers that the owner keeps on the robot, whatever the learner does with them."""
    return turn.pinned | withheld_word_layers(turn.settings, turn.shares_words)


def _carried_over(earlier: Stored, turn: Turn) -> PersonalState:
    """Returns the state from the previous run less its optimizer's, or a new one if the model differs."""
    old, new, private = earlier.record.settings, turn.settings, earlier.private
    is_alike = all(getattr(old, part) == getattr(new, part) for part in ("agent", "features")) and all(
        name in private.weights and private.weights[name].shape == tensor.shape
        for name, tensor in turn.global_weights.items()
    )
    if not is_alike:
        _log.warning("this run's model differs in kind from the previous run's, so the robot starts afresh")
        return PersonalState()
    _log.info("the robot keeps what it learnt of this site in the previous run")
    return dataclasses.replace(private, moments={})


def _plain(record: TurnRecord, private: PersonalState, residual: Weights, turn: Turn) -> Stored:
    if turn.is_last:
        return Stored(record, private)
    federation = turn.settings.federation
    upload = build_upload(private, turn.global_weights, residual, _never_sent(turn), federation.upload_bits)
    record = replace(record, layers=tuple(layers_of(Encoded(upload.payload))))
    if federation.compress:
        upload = upload._replace(payload=deflate(upload.payload))
    return Stored(record, private, *upload)


def _masked(
    store: ClientStore, record: TurnRecord, private: PersonalState, delta: Weights, turn: Turn
) -> Stored:
    """Returns a turn of a secure run, with its masked upload.

    The upload carries no residual, which could take it past the clipping bound. It is not deflated, since
    masked values do not compress.
    """
    if turn.is_last:
        return Stored(record, private)
    settings, shapes = turn.settings, {name: tensor.shape for name, tensor in turn.global_weights.items()}
    terms = terms_of(settings, record.run, record.round, record.model_sha256, shapes)
    layers = layers_of(delta)
    integers = clipped_integers(delta, shapes, settings, terms)
    claimed: Collection[str] = layers
    if gives_privacy(settings.privacy.noise):
        # Which layers a robot keeps personal depends on its data, and no noise covers the counts of senders,
        # so it claims them too. With less noise the counts must be true, to hold back a layer that few share.
        words = withheld_word_layers(settings, turn.shares_words)
        claimed = [layer.name for layer in terms.layers if layer.name not in words]
    payload, seals = mask(integers, claimed, terms, store.safeguards.admissions_for(settings))
    return Stored(replace(record, episodes=1, layers=tuple(sorted(layers)), seals=seals), private, payload)


def _global_weights(invite: Invite, download: bytes) -> Weights:
    try:
        snapshot = inflate(download, invite.model.size) if invite.deflated else download
        if invite.deflated and describe(snapshot) != invite.model:
            raise MalformedError("once inflated, it does not match its hash")
        return decode(snapshot)
    except MalformedError as error:
        raise EdgenaviError(f"the coordinator's model cannot be used: {error}") from None


def _is_finite(private: PersonalState) -> bool:
    floats = [tensor for tensor in private.weights.values() if tensor.dtype.kind == "f"]
    peaks = [tensor.max(initial=0) for tensor in (*private.fusion.values(), *private.moments.values())]
    return all(map(is_encodable, floats)) and all(map(math.isfinite, [*peaks, *private.mixing.values()]))


class Trainer:
    """A runner of turns on a separate thread, so that the robot keeps answering however long it trains.

    After each turn it puts the stored turn, None for a dropped one, or an error in `outcomes`, and calls
    `wake`.
    """

    def __init__(
        self,
        store: ClientStore,
        take: Callable[[Invite, bytes], Taken | None],
        *,
        gate: AbstractContextManager[object],
        on_turn: Callable[[Turn, Trained], None] | None,
        wake: Callable[[], None],
    ) -> None:
        self.outcomes: queue.SimpleQueue[Stored | BaseException | None] = queue.SimpleQueue()
        self._store, self._take, self._gate, self._on_turn, self._wake = store, take, gate, on_turn, wake
        self._thread: threading.Thread | None = None
        self._committing = threading.Lock()
        self._is_cancelled = False

    def start(self, request: TakeTurn) -> None:
        # The thread is a daemon, since a turn cannot be interrupted and a stop must not wait for it.
        before = self._thread
        self._thread = threading.Thread(target=self._run, args=(request, before), name="turn", daemon=True)
        self._thread.start()

    def cancel(self) -> None:
        """Prevents any further commit, so that the state folder's lock may be released."""
        with self._committing:
            self._is_cancelled = True

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, request: TakeTurn, before: threading.Thread | None) -> None:
        if before:
            before.join()  # It may still be in `on_turn`.
        try:
            with self._gate:
                if not self._is_cancelled:
                    self._take_and_commit(request)
        except BaseException as error:
            self._put(error)

    def _take_and_commit(self, request: TakeTurn) -> None:
        if (taken := self._take(*request)) is None:
            self._put(None)
            return
        with self._committing:
            if self._is_cancelled:
                return
            self._store.commit(taken.stored)
        if taken.trained:
            _log_turn(taken.turn, taken.trained)
        if not taken.turn.is_last:
            self._put(taken.stored)  # The upload need not wait for `on_turn`, but the end must.
        if self._on_turn and taken.trained:
            self._on_turn(taken.turn, taken.trained)
        if taken.turn.is_last:
            self._put(taken.stored)

    def _put(self, outcome: Stored | BaseException | None) -> None:
        self.outcomes.put(outcome)
        self._wake()


def _log_turn(turn: Turn, trained: Trained) -> None:
    last = "own turn" if turn.settings.federation.continuous else "last turn"
    when = last if turn.is_last else name_round(turn.settings, turn.round)
    kept = ", ".join(trained.private.personal) or "no layer"
    _log.info("%s: trained on %d episodes, loss %.3f; kept %s", when, trained.episodes, trained.loss, kept)
