"""A robot: what it learns and exports in a fleet, and how it trains alone."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from edge_client.agents import agent_for
from edge_client.federation.conditions import Availability
from edge_client.federation.store import ClientState, is_client, read_client
from edge_client.methods import METHODS
from edge_client.runtime.bundle import Bundle, Origin, check_destination, write_bundle
from edge_client.runtime.snapshots import SiteSnapshot
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Trained, Turn, UnfitError
from shared.errors import EdgenaviError, InputError, require_extra
from shared.protocol.messages import Fault, Health
from shared.settings.schema import Settings
from shared.weights import Weights

if TYPE_CHECKING:
    from edge_client.local_trainer import Source

_EXPORT_SECONDS = 120.0
_FIRST_RETRY_SECONDS = 10.0  # after an export has failed. The pause then doubles, up to `_EXPORT_SECONDS`.

_log = logging.getLogger(__name__)


class Robot:
    """A robot in a fleet: it takes turns, reports on its site, and keeps the bundle in `export` current.

    A failed export is tried again on a thread of its own, until the robot is closed.
    """

    def __init__(
        self,
        data: TrainingData,
        device: str = "cpu",
        export: Path | None = None,
        *,
        availability: Availability | None = None,
        shares_score: bool = False,
        shares_words: bool = False,
    ) -> None:
        require_extra("train", "torch")
        from edge_client.local_trainer import LocalTrainer

        self.digest, self.may_train = data.digest, (availability or Availability()).may_train
        self.export_failure = ""  # why the bundle is behind
        self._data, self._shares_score, self._shares_words = data, shares_score, shares_words
        self._promoter = None
        self._export_at, self._exported_digest = 0.0, ""
        self._computing, self._closing = threading.RLock(), threading.Event()
        self._retrying: threading.Thread | None = None
        if export is not None:
            require_extra("train", "onnx")
            from edge_client.export.promotion import BundlePromoter

            self._promoter = BundlePromoter(export, data, needs_score=shares_score)
        self._learner = LocalTrainer(self._promoter.training_data if self._promoter else data, device)

    def take_turn(self, turn: Turn, private: PersonalState) -> Trained:
        if (method := turn.settings.method) not in METHODS:
            raise UnfitError(f"the run's method is {method!r}; a robot knows {', '.join(METHODS)}", "method")
        try:
            agent = agent_for(turn.settings)
        except InputError as error:
            raise UnfitError(str(error), "agent") from None
        if stray := sorted(turn.pinned - {*agent.layers, *agent.private_layers}):
            raise UnfitError(
                f"--pin {', '.join(stray)}: protects nothing, since the run's agent, {turn.settings.agent}, "
                f"has only the layers {', '.join(agent.layers)}. Pins are remembered, so mend it both in "
                "the command and in pins.json in the state folder",
                "pin",
            )
        with self._computing:
            return self._learner.take_turn(turn, private)

    def health(self) -> Health:
        bundle = self._promoter.in_use if self._promoter else None
        checks: dict[Fault, bool] = {
            "data_unreadable": self._data.is_faulty,
            "bundle_behind": bool(self.export_failure),
            "model_worse": bundle is not None and bundle.is_kept,
        }
        faults = frozenset(fault for fault, holds in checks.items() if holds)
        if bundle is None:
            return Health(faults=faults)
        successes, episodes = (bundle.successes, bundle.episodes) if self._shares_score else (0, 0)
        return Health(max(0, round(time.time() - bundle.exported_at)), successes, episodes, faults)

    def export_after(self, turn: Turn, state: Path) -> None:
        """Exports after a turn, but rarely before the last, as an export can cost more than a turn."""
        if turn.is_last or time.monotonic() >= self._export_at or self.digest() != self._exported_digest:
            self._export_at, self._exported_digest = time.monotonic() + _EXPORT_SECONDS, self.digest()
            self.export(state)

    def export(self, state: Path) -> None:
        """Offers the stored model as the next bundle. A failure is logged, so that training goes on."""
        if not self._promoter or not is_client(state):
            return
        with self._computing:
            try:
                own = read_client(state)
                self._promoter.offer(own.settings, self._own_weights(own), own.run, own.round)
            except Exception as error:
                cause = error if isinstance(error, EdgenaviError | OSError) else repr(error)
                self._note_failure(f"the bundle in {self._promoter.folder} was not updated: {cause}", state)
            else:
                self.export_failure = ""

    def close(self) -> None:
        """Ends the retries, and waits for one that is under way."""
        self._closing.set()
        if self._retrying:
            self._retrying.join()

    def _note_failure(self, failure: str, state: Path) -> None:
        if failure != self.export_failure:  # A repeat would only flood the log.
            _log.warning("%s", failure)
        self.export_failure = failure
        if not self._retrying:
            self._retrying = threading.Thread(target=self._retry, args=(state,), name="export", daemon=True)
            self._retrying.start()

    def _retry(self, state: Path) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._closing.wait(pause):
            if self.export_failure:
                self.export(state)
            pause = min(2 * pause, _EXPORT_SECONDS) if self.export_failure else _FIRST_RETRY_SECONDS

    def _own_weights(self, own: ClientState) -> Weights:
        """Returns the weights for a bundle, which come from a turn on the site's true words.

        A turn whose update is sent has not seen them. It is followed by an own turn that is never stored.
        """
        weights = own.private.weights
        if own.is_final or self._shares_words or not self._data(own.settings)[0]:
            return weights
        shared = {name: weights[name] for name in agent_for(own.settings).tensor_shapes()}
        turn = Turn(own.settings, own.name, own.round, shared, is_last=True)
        return self.take_turn(turn, own.private).private.weights


def train_alone(
    data: TrainingData,
    settings: Settings,
    out: Path,
    start: tuple[Weights, Origin] | None = None,
    device: str = "cpu",
    on_epoch: Callable[[int, Trained], None] = lambda epoch, trained: None,
) -> None:
    """Trains one site's model with no broker, from the base model or from a fleet's, and exports it to `out`.

    An epoch is a round of the settings. With nothing to learn from, the bundle gets the agent's base model.
    """
    check_destination(out)
    episodes, houses = data(
        settings
    )  # A fault of the data should show before torch has taken seconds to load.
    (scan,), agent = data.scans, agent_for(settings)
    agent.fetch()
    if not episodes and not start and (ready := agent.ready_made()):
        site = SiteSnapshot.of(houses.values(), episodes, settings.features)
        write_bundle(out, Bundle(settings, ready[0], False, ready[1], Origin(site=scan).stamped(), site))
        return
    require_extra("train", "torch", "onnx")
    from edge_client.export.bundling import export_bundle

    first, origin = start or (agent.initial_weights(), Origin())
    state = fit_alone(data, settings, scan, first, device, on_epoch)
    export_bundle(
        settings, state.weights, out, origin=Origin(origin.run, origin.round, scan), site=state.site
    )


def fit_alone(
    source: "Source",
    settings: Settings,
    name: str,
    first: Weights,
    device: str = "cpu",
    on_epoch: Callable[[int, Trained], None] = lambda epoch, trained: None,
) -> PersonalState:
    """Takes a last turn for each round of the settings, and returns the robot's own model."""
    from edge_client.local_trainer import LocalTrainer
    from edge_client.methods import local

    trainer, state = LocalTrainer(source, device, local.start), PersonalState()
    for epoch in range(1, settings.federation.rounds + 1):
        trained = trainer.take_turn(
            Turn(settings, name, epoch, first, is_last=True, shares_words=True), state
        )
        state = trained.private
        on_epoch(epoch, trained)
    return state
