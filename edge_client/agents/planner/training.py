"""The planner's loss: one softmax over routes for each leg, and where an instruction's legs end."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from random import Random
from typing import Any, cast

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from edge_client.agents.dataset import Dataset, Tensors
from edge_client.agents.planner.alignment import route_odds
from edge_client.agents.planner.augmentation import recombined
from edge_client.agents.planner.batching import mirrored_words, sample_routes, stack
from edge_client.agents.planner.config import PlannerSettings
from edge_client.agents.planner.examples import Example, Leg, prepare
from edge_client.agents.planner.inputs import Routes, Text, text_inputs
from edge_client.agents.planner.instructions import NAME, Instruction
from edge_client.agents.planner.network import Network, Steps
from edge_client.agents.planner.own_instructions import training_episodes
from edge_client.agents.planner.site import Site, as_private_tensors, pack_sites
from edge_client.agents.planner.site_index import SiteIndex
from edge_client.learning.dropout import dropout
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.seeds import stable_hash
from shared.weights import Weights
from sim_bridges.house import House

_IMPOSSIBLE = -1e9

Batch = Sequence[Example]


class PlannerDataset(Dataset[Example]):
    def __init__(
        self,
        settings: PlannerSettings,
        houses: Mapping[str, House],
        episodes: Sequence[Episode],
    ) -> None:
        sites = [Site.of(house, episodes, settings.features) for house in houses.values()]
        examples: list[Example] = []
        for index in (SiteIndex(site, settings) for site in sites):
            own = training_episodes(index, settings.options.own_instructions, settings.seed)
            random = Random(stable_hash(settings.seed, "recombined", index.graph.scan))
            own = [
                *own,
                *recombined(index.graph, index.memory.current, settings.options.recombined_share, random),
            ]
            examples += prepare(index, own, 3 * settings.options.training_routes)
        if not examples:
            raise InputError("there is nothing to train on: no demonstration, and no lane to describe")
        super().__init__(settings, houses, examples)
        self._options, self._private = settings.options, as_private_tensors(pack_sites(sites))

    def private_weights(self, stored: Weights) -> Weights:
        return cast(Weights, self._private)

    def batches(self, examples: Batch, random: Generator) -> Iterator[Batch]:
        """The instructions of a path stay together, as they share the work on its tree."""
        paths = [list(same) for _, same in groupby(examples, lambda example: id(example.legs[-1]))]
        shuffled = [example for number in random.permutation(len(paths)) for example in paths[number]]
        for places in np.array_split(range(len(shuffled)), -(-len(shuffled) // self.settings.training.batch)):
            yield shuffled[places[0] : places[-1] + 1]

    def loss(self, weights: Tensors, batch: Batch, random: Generator | None) -> Tensor:
        legs, rows, wholes, readings = self._lay_out(batch, random)
        fits, ends_leg = self._run(weights, legs, rows, random)
        # Summed over the readings of an instruction: the fit of each leg, and the odds of these cuts.
        likelihoods = np.full((len(batch), max(map(len, readings))), _IMPOSSIBLE)
        has_row = np.zeros((*likelihoods.shape, len(rows)), np.float32)
        has_cut = np.zeros((*likelihoods.shape, ends_leg.shape[1]), np.float32)
        may_cut = np.zeros((len(batch), ends_leg.shape[1]), np.float32)
        for number, example in enumerate(batch):
            may_cut[number, example.sentence_ends] = 1
            for way, (reading, own_rows) in enumerate(zip(example.readings, readings[number], strict=True)):
                likelihoods[number, way] = 0
                has_row[number, way, own_rows] = has_cut[number, way, list(reading.cuts)] = 1
        logits, like = ends_leg[wholes], fits.new_tensor
        joint = like(likelihoods) + like(has_row) @ fits + (like(has_cut) * logits[:, None]).sum(2)
        return (like(may_cut) * functional.softplus(logits)).sum(1).sub(joint.logsumexp(1)).mean()

    def _lay_out(
        self, batch: Batch, random: Generator | None
    ) -> tuple[list[Leg], list[tuple[Instruction, int]], list[int], list[list[list[int]]]]:
        """The trees; each text with its tree; the row of each whole instruction; and each reading's rows."""
        sampling = random or np.random.default_rng(0)
        flips = {id(each.legs[-1]): bool(random and random.random() < 0.5) for each in batch}
        numbers: dict[tuple[int, bool], int] = {}
        legs: list[Leg] = []
        rows: list[tuple[Instruction, int]] = []

        def add(said: Instruction, leg: Leg, is_mirrored: bool) -> int:
            if (id(leg), is_mirrored) not in numbers:
                numbers[id(leg), is_mirrored] = len(legs)
                sample = sample_routes(leg, self._options.training_routes, sampling)
                legs.append(sample._replace(tree=sample.tree.mirrored()) if is_mirrored else sample)
            rows.append((mirrored_words(said) if is_mirrored else said, numbers[id(leg), is_mirrored]))
            return len(rows) - 1

        wholes, readings = [], []
        for example in batch:
            flip = flips[id(example.legs[-1])] and example.is_english
            pairs = (zip(reading.parts, example.legs, strict=True) for reading in example.readings)
            readings.append([[add(said, leg, flip) for said, leg in each] for each in pairs])
            wholes.append(add(example.whole, example.legs[0], flip) if example.legs[1:] else len(rows) - 1)
        return legs, rows, wholes, readings

    def _run(
        self,
        weights: Tensors,
        legs: Sequence[Leg],
        rows: Sequence[tuple[Instruction, int]],
        random: Generator | None,
    ) -> tuple[Tensor, Tensor]:
        """Each row's log-likelihood, half of its very goal and half of any near it, and its `ends_leg`."""
        device, rate = weights["reach.bias"].device, self.settings.training.dropout
        network = Network(weights, lambda values: dropout(values, rate, random) if random else values)

        def tensor(array: Any) -> Tensor:
            return torch.from_numpy(array).to(device)

        stacked, trees = stack(legs), np.array([number for _, number in rows])
        text = text_inputs([(said, legs[number].site.sights, legs[number].tree) for said, number in rows])
        if random:
            text.tokens[
                (random.random(len(text.tokens)) < self._options.word_dropout) & (text.tokens > 0)
            ] = NAME
        routes, projected = (
            Routes(*map(tensor, stacked.routes)),
            network.project_views(tensor(stacked.features)),
        )
        views = projected.index_select(0, routes.views.flatten()).unflatten(0, routes.views.shape)
        steps = Steps(
            *(
                part.index_select(0, tensor(trees))
                for part in network.encode_steps(routes._replace(views=views))
            )
        )
        matches = network.match(Text(*map(tensor, text)), steps)
        scores = route_odds(matches, routes.ancestors.transpose(1, 2)[tensor(trees)]).log() + matches.prior
        metres = tensor(stacked.metres[trees])
        chosen = (scores + tensor(stacked.stands_for[trees]).log().clamp(min=_IMPOSSIBLE)).log_softmax(1)
        near = chosen.masked_fill(metres > self.settings.success_radius, _IMPOSSIBLE).logsumexp(1)
        return (chosen.gather(1, tensor(stacked.goals[trees, None]))[:, 0] + near) / 2, matches.ends_leg
