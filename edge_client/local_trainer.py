"""Takes a robot's turn: the method chooses where to start and what to keep, and the run's agent trains."""

import logging
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import Any

import numpy as np

from edge_client.agents import agent_for
from edge_client.agents.dataset import Dataset
from edge_client.agents.interface import Agent
from edge_client.learning.device import open_device
from edge_client.learning.tensors import as_arrays, as_tensors
from edge_client.learning.training import Optimizer, train_epochs
from edge_client.methods.interface import ClientContext, Method, robot_method
from edge_client.redaction import is_mostly_private, redact
from edge_client.runtime.snapshots import SiteSnapshot
from edge_client.turn import PersonalState, Trained, Turn
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.seeds import stable_hash
from shared.settings.schedule import learning_rate
from shared.settings.schema import Settings
from shared.weights import layer_of, layers_of
from sim_bridges.house import House

Source = Callable[[Settings], tuple[Sequence[Episode], Mapping[str, House]]]

_log = logging.getLogger(__name__)


class LocalTrainer:
    """Learns from the episodes that `source` gives at each turn.

    The run's settings name the method, from `METHODS` alone. Only the program that makes the trainer can give
    it another. A turn whose update is sent trains on redacted text, unless the robot shares its words.
    """

    def __init__(self, source: Source, device: str = "cpu", method: Method | None = None) -> None:
        self._source, self._device, self._method = source, open_device(device), method
        self._prepared_from: object = None

    def take_turn(self, turn: Turn, private: PersonalState) -> Trained:
        settings, device = turn.settings, open_device(str(self._device))  # torch's modes are per thread
        agent, method = agent_for(settings), self._method or robot_method(settings.method)
        if {name: values.shape for name, values in turn.global_weights.items()} != agent.tensor_shapes():
            raise InputError("the run's weights do not have the shapes that its settings describe")
        is_redacted = not (turn.is_last or turn.shares_words)
        dataset = self._dataset(agent, turn, is_redacted)
        local = dataset.private_weights(
            {name: w for name, w in private.weights.items() if layer_of(name) in agent.private_layers}
        )
        if {*layers_of(turn.global_weights)} - {*agent.layers} or {*layers_of(local)} - {
            *agent.private_layers
        }:
            raise TypeError(f"the agent {settings.agent!r} has tensors outside the layers that it declares")
        random = np.random.default_rng(stable_hash(settings.seed, turn.client, turn.round))
        shared = as_tensors(turn.global_weights, device)
        own = as_tensors({name: w for name, w in private.weights.items() if name in shared}, device)
        start = method(ClientContext(turn, private, dataset, random, shared, own or shared))

        # Moments of a layer that was personal would carry its history into the upload.
        turned_shared = set(private.personal) - start.personal
        moments = {name: m for name, m in private.moments.items() if layer_of(name) not in turned_shared}
        rate = start.rate_share * learning_rate(settings, turn.round)
        trainable = as_tensors({name: w for name, w in local.items() if w.dtype == np.float32}, device)
        optimizer = Optimizer(start.weights | trainable, as_tensors(moments, device), settings.training, rate)
        epochs = dataset.epochs(is_last=turn.is_last)
        fixed = [name for name in shared if is_redacted and layer_of(name) in agent.word_layers]
        loss = train_epochs(dataset, start.examples, optimizer, random, epochs, trainable, fixed)
        kept = PersonalState(
            weights=local | as_arrays(optimizer.weights),
            fusion=private.fusion | as_arrays(start.fusion),
            # Moments from the true words would scale later updates, and so show in them.
            moments=private.moments
            if turn.is_last and not turn.shares_words
            else as_arrays(optimizer.moments),
            mixing=start.mixing,
            personal=tuple(layer for layer in agent.layers if layer in start.personal),
            turns=private.turns + 1,
            scans=tuple(dataset.houses),
            site=self._site,
        )
        return Trained(kept, len(start.examples), loss)

    def _dataset(self, agent: Agent[Any], turn: Turn, is_redacted: bool) -> Dataset[Any]:
        settings = turn.settings
        episodes, houses = self._source(settings)
        origin = (settings, list(episodes), [id(house) for house in houses.values()], is_redacted)
        if origin != self._prepared_from:
            self._site = (
                SiteSnapshot.of(houses.values(), episodes, settings.features)
                if agent.uses_map
                else SiteSnapshot()
            )
            if is_redacted:
                random = Random(stable_hash(settings.seed, turn.client, "stand-ins"))
                shared = _worth_sharing(agent, episodes)
                redacted, houses = redact(shared, houses, random)
                self._prepared = agent.dataset(houses, redacted)
                self._prepared.reveal_to_private_layers(shared)
            else:
                self._prepared = agent.dataset(houses, episodes)
            self._prepared_from = origin
        return self._prepared


def _worth_sharing(agent: Agent[Any], episodes: Sequence[Episode]) -> Sequence[Episode]:
    """Leaves out the instructions that redaction would turn into nonsense, if the agent can do without."""
    kept = [episode for episode in episodes if not is_mostly_private(episode.instruction)]
    if 2 * len(kept) < len(episodes):
        _log.warning(
            "%d of %d instructions have few public words, so they teach this robot and not the fleet; "
            "--share-words would change that, and show the words",
            len(episodes) - len(kept),
            len(episodes),
        )
    return episodes if agent.needs_demonstrations and not kept else kept
