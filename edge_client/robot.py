"""A robot: what it learns and exports in a fleet, and how it trains alone."""

import time
from collections.abc import Callable
from pathlib import Path

from edge_client.agents import agent_for
from edge_client.federation.conditions import Availability
from edge_client.federation.store import ClientState, is_client, read_client
from edge_client.methods import METHODS
from edge_client.runtime.bundle import Bundle, Origin, check_destination, write_bundle
from edge_client.runtime.snapshots import SiteSnapshot
from edge_client.training_data import TrainingData
from edge_client.turn import PersonalState, Trained, Turn, UnfitError
from shared.errors import InputError, require_extra
from shared.protocol.messages import Health
from shared.settings.schema import Settings
from shared.weights import Weights

_EXPORT_SECONDS = 120.0


class Robot:
    """A robot in a fleet: it takes turns, reports on its site, and keeps the bundle in `export` current."""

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
        self._data, self._shares_score, self._shares_words = data, shares_score, shares_words
        self._promoter = None
        self._export_at, self._exported_digest = 0.0, ""
        if export is not None:
            require_extra("train", "onnx")
            from edge_client.export.promotion import BundlePromoter

            self._promoter = BundlePromoter(export, data)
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
        return self._learner.take_turn(turn, private)

    def health(self) -> Health | None:
        if not self._promoter or (bundle := self._promoter.in_use) is None:
            return None
        score = (bundle.successes, bundle.episodes) if self._shares_score else ()
        return Health(max(0, round(time.time() - bundle.exported_at)), *score)

    def export_after(self, turn: Turn, state: Path) -> None:
        """Exports after a turn, but rarely before the last, as an export can cost more than a turn."""
        if turn.is_last or time.monotonic() >= self._export_at or self.digest() != self._exported_digest:
            self._export_at, self._exported_digest = time.monotonic() + _EXPORT_SECONDS, self.digest()
            self.export(state)

    def export(self, state: Path) -> None:
        if self._promoter and is_client(state):
            own = read_client(state)
            self._promoter.offer(own.settings, self._own_weights(own), own.run, own.round)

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
    from edge_client.local_trainer import LocalTrainer
    from edge_client.methods.interface import ClientContext, LocalInit

    def alone(context: ClientContext) -> LocalInit:
        return LocalInit(context.own, list(context.dataset.examples), personal=context.layers)

    first, origin = start or (agent.initial_weights(), Origin())
    trainer, state = LocalTrainer(data, device, alone), PersonalState()
    for epoch in range(1, settings.federation.rounds + 1):
        trained = trainer.take_turn(Turn(settings, scan, epoch, first), state)
        state = trained.private
        on_epoch(epoch, trained)
    export_bundle(
        settings, state.weights, out, origin=Origin(origin.run, origin.round, scan), site=state.site
    )
