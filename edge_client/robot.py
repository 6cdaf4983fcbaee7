"""Puts a robot together: a learner, its bundle, and what it tells its coordinator."""

import time
from pathlib import Path

from edge_client.agents import agent_for
from edge_client.availability import Availability
from edge_client.federation.problems import UnfitError
from edge_client.federation.store import is_client, read_client
from edge_client.methods import METHODS
from edge_client.training_data import Demonstrations
from edge_client.turn import PersonalState, Trained, Turn
from shared.errors import InputError, require_extra
from shared.protocol.messages import Health

_EXPORT_SECONDS = 120.0


class Robot:
    """The learner and the home of `join`. With an `export` folder it also keeps a bundle current there."""

    def __init__(
        self,
        demonstrations: Demonstrations,
        device: str = "cpu",
        export: Path | None = None,
        *,
        availability: Availability | None = None,
        shares_score: bool = False,
    ) -> None:
        require_extra("train", "torch")
        from edge_client.local_trainer import LocalTrainer

        self.digest, self.may_train = demonstrations.digest, (availability or Availability()).may_train
        self._shares_score, self._promoter = shares_score, None
        self._export_at, self._exported_digest = 0.0, ""
        if export is not None:
            require_extra("train", "onnx")
            from edge_client.export.promotion import BundlePromoter

            self._promoter = BundlePromoter(export, demonstrations)
        self._learner = LocalTrainer(
            self._promoter.training_data if self._promoter else demonstrations, device
        )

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
        """An export can cost more than a small site's turn, and a continuous run's turns come in bursts."""
        is_in_a_burst = turn.settings.federation.continuous and not turn.is_last
        if not is_in_a_burst or time.monotonic() >= self._export_at or self.digest() != self._exported_digest:
            self._export_at, self._exported_digest = time.monotonic() + _EXPORT_SECONDS, self.digest()
            self.export(state)

    def export(self, state: Path) -> None:
        if self._promoter and is_client(state):
            own = read_client(state)
            self._promoter.offer(own.settings, own.private.weights, own.run, own.round)
