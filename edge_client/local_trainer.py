"""Takes a robot's turn: the method chooses where to start and what to keep, and the run's agent trains."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from edge_client.agents import agent_for
from edge_client.agents.dataset import Dataset
from edge_client.agents.interface import Agent
from edge_client.learning.device import open_device
from edge_client.learning.tensors import as_arrays, as_tensors
from edge_client.learning.training import Optimizer, train_epochs
from edge_client.methods.interface import ClientContext, Method, robot_method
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


class LocalTrainer:
    """Learns from the episodes that `source` gives at each turn.

    The run's settings name the method, from `METHODS` alone. Only the program that makes the trainer can give
    it another.
    """

    def __init__(self, source: Source, device: str = "cpu", method: Method | None = None) -> None:
        self._source, self._device, self._method = source, open_device(device), method
        self._prepared_from: object = None

    def take_turn(self, turn: Turn, private: PersonalState) -> Trained:
        settings, device = turn.settings, open_device(str(self._device))  # torch's modes are per thread
        agent, method = agent_for(settings), self._method or robot_method(settings.method)
        if {name: values.shape for name, values in turn.global_weights.items()} != agent.tensor_shapes():
            raise InputError("the run's weights do not have the shapes that its settings describe")
        dataset = self._dataset(agent, settings)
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
        loss = train_epochs(dataset, start.examples, optimizer, random, trainable)
        kept = PersonalState(
            weights=local | as_arrays(optimizer.weights),
            fusion=private.fusion | as_arrays(start.fusion),
            moments=as_arrays(optimizer.moments),
            mixing=start.mixing,
            personal=tuple(layer for layer in agent.layers if layer in start.personal),
            turns=private.turns + 1,
            scans=tuple(dataset.houses),
            site=self._site,
        )
        return Trained(kept, len(start.examples), loss)

    def _dataset(self, agent: Agent[Any], settings: Settings) -> Dataset[Any]:
        episodes, houses = self._source(settings)
        origin = (settings, list(episodes), [id(house) for house in houses.values()])
        if origin != self._prepared_from:
            self._prepared, self._prepared_from = agent.dataset(houses, episodes), origin
            self._site = (
                SiteSnapshot.of(houses.values(), episodes, settings.features)
                if agent.uses_map
                else SiteSnapshot()
            )
        return self._prepared
