"""One turn, from stored state and G to stored state and an upload."""

import dataclasses
import logging
import math
from typing import NamedTuple

from msgspec.structs import replace

from edge_client.federation.privacy.masking import clipped_integers, mask
from edge_client.federation.problems import UnfitError
from edge_client.federation.store import ClientStore, Stored, TurnRecord
from edge_client.federation.upload import build_upload, shared_delta
from edge_client.turn import Learner, PersonalState, Trained, Turn
from shared.errors import EdgenaviError
from shared.privacy.terms import terms_of
from shared.protocol.codec import Encoded, decode, is_encodable
from shared.protocol.compression import deflate, inflate
from shared.protocol.framing import MalformedError
from shared.protocol.messages import Invite
from shared.protocol.transfer.chunks import describe
from shared.weights import Weights, layers_of

_log = logging.getLogger(__name__)


class Taken(NamedTuple):
    turn: Turn
    trained: Trained | None  # None if it diverged, and only keeps up appearances
    stored: Stored  # not yet committed


def take_turn(
    store: ClientStore, learner: Learner, name: str, pinned: frozenset[str], invite: Invite, download: bytes
) -> Taken | None:
    """If training diverges the robot keeps the state it had. In a plain run that gives None."""
    turn = Turn(
        invite.settings, name, invite.round, _global_weights(invite, download), pinned, invite.is_last
    )
    private, residual = PersonalState(), {}
    if before := store.load(invite.run):
        was_included = invite.included == before.record.round and not before.record.is_last
        private = before.private
        residual = before.residual_if_included if was_included else before.residual_otherwise
    elif store.latest and (earlier := store.load(store.latest.run)):
        private = carried_over(earlier, turn)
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
        # A model can be made to diverge on one word, so the coordinator must see a turn like any other.
        untrained = PersonalState(turn.global_weights)
        zeros = shared_delta(untrained, turn.global_weights, pinned)
        return Taken(turn, None, _masked(store, record, private if private.turns else untrained, zeros, turn))
    if is_secure:
        delta = shared_delta(trained.private, turn.global_weights, pinned)
        return Taken(turn, trained, _masked(store, record, trained.private, delta, turn))
    return Taken(turn, trained, _plain(record, trained.private, residual, turn))


def carried_over(earlier: Stored, turn: Turn) -> PersonalState:
    """What the robot learnt in the run before, but for its optimizer's state, if the model is alike."""
    old, new, private = earlier.record.settings, turn.settings, earlier.private
    is_alike = all(getattr(old, part) == getattr(new, part) for part in ("agent", "features")) and all(
        name in private.weights and private.weights[name].shape == tensor.shape
        for name, tensor in turn.global_weights.items()
    )
    if not is_alike:
        _log.warning("this run's model is of another kind than the one before, so the robot starts afresh")
        return PersonalState()
    _log.info("what was learnt of this site in the run before carries over")
    return dataclasses.replace(private, moments={})


def _plain(record: TurnRecord, private: PersonalState, residual: Weights, turn: Turn) -> Stored:
    if turn.is_last:
        return Stored(record, private)
    federation = turn.settings.federation
    upload = build_upload(private, turn.global_weights, residual, turn.pinned, federation.upload_bits)
    record = replace(record, layers=tuple(layers_of(Encoded(upload.payload))))
    if federation.compress:
        upload = upload._replace(payload=deflate(upload.payload))
    return Stored(record, private, *upload)


def _masked(
    store: ClientStore, record: TurnRecord, private: PersonalState, delta: Weights, turn: Turn
) -> Stored:
    """It carries no residual, which would break the clip, and is not deflated, since masks do not shrink."""
    if turn.is_last:
        return Stored(record, private)
    settings, shapes = turn.settings, {name: tensor.shape for name, tensor in turn.global_weights.items()}
    terms, layers = (
        terms_of(settings, record.run, record.round, record.model_sha256, shapes),
        layers_of(delta),
    )
    integers = clipped_integers(delta, shapes, settings, terms)
    payload, seals = mask(integers, layers, terms, store.safeguards.admissions_for(settings))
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
    return (
        all(map(is_encodable, floats))
        and all(
            math.isfinite(t.max(initial=0)) for t in (*private.fusion.values(), *private.moments.values())
        )
        and all(map(math.isfinite, private.mixing.values()))
    )
