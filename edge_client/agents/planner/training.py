"""Trains the planner: its batches, and a loss of one softmax over routes for each leg, and the reader's."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from random import Random
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from edge_client.agents.dataset import Dataset, Tensors
from edge_client.agents.interface import Navigator
from edge_client.agents.planner.base import base_weights
from edge_client.agents.planner.config import GEOMETRY, REACH, STEP_SLOTS, PlannerSettings, fits_the_base
from edge_client.agents.planner.examples import (
    Example,
    ReaderExample,
    TaughtLeg,
    reader_examples,
    scorer_examples,
)
from edge_client.agents.planner.features import (
    NAME,
    Instruction,
    Routes,
    SiteViews,
    Text,
    read_instruction,
    text_inputs,
)
from edge_client.agents.planner.model import Network, Steps, torch_model
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.reader import training as reader
from edge_client.agents.planner.rehearsal import rehearsal_for
from edge_client.agents.planner.runtime import base_reader
from edge_client.agents.planner.scoring import SiteIndex, route_odds
from edge_client.learning.dropout import dropout
from edge_client.learning.tensors import as_tensors
from edge_client.runtime.snapshots import image_features
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.seeds import stable_hash
from shared.weights import Floats, Weights, layer_of
from sim_bridges.house import House

_LEFT, _RIGHT = read_instruction(["left", "right"], 1024).tokens
_FAR_STEPS = 4  # routes that are this much longer than the goal's are all alike
_OTHER_SIDE = {_LEFT: _RIGHT, _RIGHT: _LEFT}


class Stacked(NamedTuple):
    """A batch of legs as padded arrays."""

    features: Floats  # of the views that the trees have, each once
    routes: Routes  # whose views are rows of `features`
    metres: Floats  # [T, N] to the goal; infinite for padding
    stands_for: Floats  # [T, N]; 0 for padding
    goals: np.ndarray  # [T]


def sample_routes(leg: TaughtLeg, count: int, random: Generator) -> TaughtLeg:
    """Returns the leg with its goal's route and a sample of others, mostly those easily taken for it.

    Long routes are many and rarely drawn. Each stands for those of its length that were left out, or the
    network would never learn how much they add up to.
    """
    tree, count = leg.tree, max(count, leg.tree.steps.item(leg.goal) + count // 2)
    if len(tree.parents) <= count:
        return leg
    further = np.clip(tree.steps - tree.steps[leg.goal], 0, _FAR_STEPS)
    rank = (0.6 * further + 0.5 * np.minimum(leg.metres, 6) - random.gumbel(size=len(further))).tolist()
    rank[leg.goal] = -np.inf
    for node, parent in reversed(list(enumerate(tree.parents.tolist()))):  # a route brings those before it
        rank[parent] = min(rank[parent], rank[node])
    nodes = np.sort(np.argsort(rank, kind="stable")[:count])
    drawn = further[nodes]
    stands_for = np.where(drawn > 0, np.bincount(further)[drawn] / np.bincount(drawn)[drawn], 1)
    goal = int(np.searchsorted(nodes, leg.goal))
    return TaughtLeg(leg.site, tree.keep(nodes), goal, leg.metres[nodes], stands_for.astype(np.float32))


def mirrored_words(said: Instruction) -> Instruction:
    return said._replace(tokens=[_OTHER_SIDE.get(token, token) for token in said.tokens])


def stack(legs: Sequence[TaughtLeg]) -> Stacked:
    shape = len(legs), max(len(leg.metres) for leg in legs)
    routes = Routes(
        views=np.zeros((*shape, STEP_SLOTS - 1), np.int64),
        geometry=np.zeros((*shape, GEOMETRY), np.float32),
        reach=np.zeros((*shape, REACH), np.float32),
        parents=np.zeros(shape, np.int64),
        ancestors=np.zeros((*shape, shape[1]), np.float32),
    )
    metres, stands_for = np.full(shape, np.inf, np.float32), np.zeros(shape, np.float32)
    for row, (_, tree, _, to_goal, counts) in enumerate(legs):
        size = len(to_goal)
        stands_for[row, :size] = counts
        routes.views[row, :size], routes.parents[row, :size] = tree.slots[:-1].T, tree.parents
        routes.geometry[row, :size], routes.reach[row, :size] = tree.geometry, tree.reach
        routes.ancestors[row, :size, :size], metres[row, :size] = tree.ancestors(), to_goal
    features: list[Floats] = []
    for index in dict.fromkeys(leg.site for leg in legs):
        rows = [row for row, leg in enumerate(legs) if leg.site is index]
        slots, places = np.unique(routes.views[rows].ravel(), return_inverse=True)
        routes.views[rows] = sum(map(len, features)) + places.reshape(len(rows), shape[1], -1)
        features.append(index.site_views.views(slots))
    return Stacked(np.concatenate(features), routes, metres, stands_for, np.array([leg.goal for leg in legs]))


_IMPOSSIBLE = -1e9
_NAME_DROPOUT = 0.35
_LEAST_EXAMPLES = 48  # made up, of each kind in an epoch
_MADE_UP_FOR_EACH = 4  # directions, where demonstrations are few
_READER_PASSES = 3  # over a site's commands in an epoch
_WHERE_IDLE = 10

Batch = Sequence[Example]
AnyExample = Example | ReaderExample
T = TypeVar("T")


class PlannerDataset(Dataset[AnyExample]):
    """Its examples are the demonstrations. Each epoch repeats them if they are few, and adds made-up ones."""

    def __init__(
        self,
        settings: PlannerSettings,
        houses: Mapping[str, House],
        examples: Sequence[AnyExample],
        are_commands: bool = False,  # as opposed to people's long directions, or made-up ones
    ) -> None:
        super().__init__(settings, houses, examples)
        self._options, self._rehearsal = settings.options, rehearsal_for(settings)
        self._are_commands = are_commands
        self._is_new_scorer = not fits_the_base(settings)  # so it has all of the directions to learn
        self._least_directions = self._rehearsal.size if self._is_new_scorer else _LEAST_EXAMPLES

    @classmethod
    def of(
        cls, settings: PlannerSettings, houses: Mapping[str, House], episodes: Sequence[Episode]
    ) -> "PlannerDataset":
        examples: list[AnyExample] = []
        indexes = _indexes(settings, houses, episodes).values()
        for index in indexes:
            random = Random(stable_hash(settings.seed, "recombined", index.graph.scan))
            examples += scorer_examples(index, random)
            examples += reader_examples(index, random) if settings.options.train_reader else []
        if examples:
            return cls(settings, houses, examples, not any(index.teaching.is_directed for index in indexes))
        # With nothing to teach, a robot takes only a few, so that its update weighs little in a fleet.
        count = _WHERE_IDLE if fits_the_base(settings) else settings.options.own_instructions
        if made_up := rehearsal_for(settings).directions(count, np.random.default_rng(settings.seed)):
            return cls(settings, houses, made_up)
        raise InputError("there is nothing to train on: no demonstration, and options.own_instructions is 0")

    def epochs(self, is_last: bool) -> int:
        """People's long directions are soon learnt by heart. A site's own conventions take longer."""
        is_longer = is_last and self._are_commands
        return super().epochs(is_last) * (self._options.last_epochs if is_longer else 1)

    def batches(self, examples: Sequence[AnyExample], random: Generator) -> Iterator[Sequence[AnyExample]]:
        """Yields one epoch. The instructions of a path stay together, as they share the work on its tree."""
        routes, sentences = _by_kind(examples)
        if self._are_commands:
            routes = _repeated(routes, self._least_directions // _MADE_UP_FOR_EACH)
            count = max(len(routes), self._least_directions) if routes or self._is_new_scorer else 0
            routes += self._rehearsal.directions(count, random)
            sentences = _repeated(sentences, max(_LEAST_EXAMPLES, _READER_PASSES * len(sentences)))
        sentences += self._rehearsal.sentences(len(sentences), random)
        paths = [list(same) for _, same in groupby(routes, lambda example: id(example.legs[-1]))]
        batches: list[Sequence[AnyExample]] = []
        for shuffled in (
            [example for number in random.permutation(len(paths)) for example in paths[number]],
            [sentences[number] for number in random.permutation(len(sentences))],
        ):
            parts = np.array_split(
                range(len(shuffled)), -(-len(shuffled) // self.settings.training.batch) or 1
            )
            batches += [shuffled[places[0] : places[-1] + 1] for places in parts if len(places)]
        yield from (batches[number] for number in random.permutation(len(batches)))

    def loss(self, weights: Tensors, batch: Sequence[AnyExample], random: Generator | None) -> Tensor:
        routes, sentences = _by_kind(batch)
        losses = [len(routes) * self._route_loss(weights, routes, random)] if routes else []
        if sentences:
            labelled = [example.labelled for example in sentences]
            # This layer's gradient is a sum of the words' vectors, so training it would give the words away.
            fixed = {name: w.detach() for name, w in weights.items() if layer_of(name) == "reader_projection"}
            losses.append(len(sentences) * reader.loss(weights | fixed, labelled, self._dropout(random)))
        return torch.stack(losses).sum() / len(batch)

    def _dropout(self, random: Generator | None) -> Callable[[Tensor], Tensor]:
        return lambda values: dropout(values, self.settings.training.dropout, random) if random else values

    def _route_loss(self, weights: Tensors, batch: Batch, random: Generator | None) -> Tensor:
        legs, rows, wholes, cuttings = self._lay_out(batch, random)
        fits, ends_leg = self._run(weights, legs, rows, random)
        # Summed over the cuttings of an instruction: the fit of each leg, and the odds of these cuts.
        likelihoods = np.full((len(batch), max(map(len, cuttings))), _IMPOSSIBLE)
        has_row = np.zeros((*likelihoods.shape, len(rows)), np.float32)
        has_cut = np.zeros((*likelihoods.shape, ends_leg.shape[1]), np.float32)
        may_cut = np.zeros((len(batch), ends_leg.shape[1]), np.float32)
        for number, example in enumerate(batch):
            may_cut[number, example.sentence_ends] = 1
            for way, (cutting, own_rows) in enumerate(zip(example.cuttings, cuttings[number], strict=True)):
                likelihoods[number, way] = 0
                has_row[number, way, own_rows] = has_cut[number, way, list(cutting.cuts)] = 1
        logits, like = ends_leg[wholes], fits.new_tensor
        joint = like(likelihoods) + like(has_row) @ fits + (like(has_cut) * logits[:, None]).sum(2)
        return (like(may_cut) * functional.softplus(logits)).sum(1).sub(joint.logsumexp(1)).mean()

    def _lay_out(
        self, batch: Batch, random: Generator | None
    ) -> tuple[list[TaughtLeg], list[tuple[Instruction, int]], list[int], list[list[list[int]]]]:
        """Returns the trees, each text with its tree, and the rows of whole texts and of cuttings."""
        sampling = random or np.random.default_rng(0)
        flips = {id(each.legs[-1]): bool(random and random.random() < 0.5) for each in batch}
        numbers: dict[tuple[int, bool], int] = {}
        legs: list[TaughtLeg] = []
        rows: list[tuple[Instruction, int]] = []

        def add(said: Instruction, leg: TaughtLeg, is_mirrored: bool) -> int:
            if (id(leg), is_mirrored) not in numbers:
                numbers[id(leg), is_mirrored] = len(legs)
                sample = sample_routes(leg, self._options.training_routes, sampling)
                legs.append(sample._replace(tree=sample.tree.mirrored()) if is_mirrored else sample)
            rows.append((mirrored_words(said) if is_mirrored else said, numbers[id(leg), is_mirrored]))
            return len(rows) - 1

        wholes, cuttings = [], []
        for example in batch:
            flip = flips[id(example.legs[-1])] and example.is_english
            pairs = (zip(cutting.parts, example.legs, strict=True) for cutting in example.cuttings)
            cuttings.append([[add(said, leg, flip) for said, leg in each] for each in pairs])
            wholes.append(add(example.whole, example.legs[0], flip) if example.legs[1:] else len(rows) - 1)
        return legs, rows, wholes, cuttings

    def _run(
        self,
        weights: Tensors,
        legs: Sequence[TaughtLeg],
        rows: Sequence[tuple[Instruction, int]],
        random: Generator | None,
    ) -> tuple[Tensor, Tensor]:
        """Returns each row's log-likelihood, half for its goal and half for any near it, and `ends_leg`."""
        device, network = weights["reach.bias"].device, Network(weights, self._dropout(random))

        def tensor(array: Any) -> Tensor:
            return torch.from_numpy(array).to(device)

        stacked, trees = stack(legs), np.array([number for _, number in rows])
        text = text_inputs(
            [(said, _views(legs[number].site, random), legs[number].tree) for said, number in rows]
        )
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


def _repeated(examples: list[T], count: int) -> list[T]:
    """Returns the examples as many times as fit into the count, and at least once."""
    return examples * max(1, count // max(len(examples), 1))


def _by_kind(examples: Sequence[AnyExample]) -> tuple[list[Example], list[ReaderExample]]:
    return [e for e in examples if isinstance(e, Example)], [
        e for e in examples if isinstance(e, ReaderExample)
    ]


def _views(index: SiteIndex, random: Generator | None) -> SiteViews:
    """Hides the names at times where people give directions, so that the model also does without them."""
    may_hide = index.teaching.is_directed and index.site_views is not index.captioned_views
    return (
        index.captioned_views if may_hide and random and random.random() < _NAME_DROPOUT else index.site_views
    )


def navigator(
    settings: PlannerSettings,
    houses: Mapping[str, House],
    episodes: Sequence[Episode],
    device: str,
    demonstrations: Sequence[Episode],
) -> Navigator:
    """Returns a function that plans these episodes with torch, for a model that has no bundle yet."""
    indexes = cache(lambda: _indexes(settings, houses, demonstrations))

    def navigate(weights: Weights) -> list[list[str]]:
        model = torch_model(Network(as_tensors(base_weights() | weights, device)), device)
        planners = {scan: Planner(index, model) for scan, index in indexes().items()}
        return [
            planner.plan(episode.instruction, planner.graph.index[episode.path[0]], episode.heading).route
            for episode in episodes
            for planner in [planners[episode.scan]]
        ]

    return navigate


def _indexes(
    settings: PlannerSettings, houses: Mapping[str, House], demonstrations: Sequence[Episode]
) -> dict[str, SiteIndex]:
    return {
        scan: SiteIndex(
            house.site.with_episodes(demonstrations),
            image_features(house, settings.features),
            settings,
            base_reader(),
        )
        for scan, house in houses.items()
    }
