"""Trains one site's model on the spot, with no broker, and exports it."""

import logging
from pathlib import Path

from edge_client.export.bundling import export_bundle
from edge_client.local_trainer import LocalTrainer
from edge_client.methods.interface import ClientContext, LocalInit
from edge_client.runtime.bundle import Bundle, Origin, check_destination
from edge_client.training_data import Demonstrations
from edge_client.turn import PersonalState, Turn
from edgenavi.runs import first_weights, run_origin
from shared.settings.schema import Settings

_LEAST_EXAMPLES = 2000  # in an epoch that starts from nothing

_log = logging.getLogger(__name__)


def train_site(
    data: Demonstrations, scan: str, settings: Settings, out: Path, source: Path | None, device: str
) -> Bundle:
    """An epoch is a round of the settings. `source` is a run, or weights, to start from."""
    check_destination(out)

    def alone(context: ClientContext) -> LocalInit:
        examples = list(context.dataset.examples)
        repeats = 1 if source else max(1, _LEAST_EXAMPLES // len(examples))
        return LocalInit(context.own, examples * repeats, personal=context.layers)

    trainer, state, epochs = LocalTrainer(data, device, alone), PersonalState(), settings.federation.rounds
    first = first_weights(settings, source)
    for epoch in range(1, epochs + 1):
        trained = trainer.take_turn(Turn(settings, scan, epoch, first), state)
        state = trained.private
        _log.info("epoch %d of %d: %d instructions, loss %.3f", epoch, epochs, trained.episodes, trained.loss)
    run, closed = run_origin(source)
    return export_bundle(settings, state.weights, out, origin=Origin(run, closed, scan))
