"""Trains the planner: its examples, their batches, and a loss of one softmax over routes for each leg."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise, product
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from edge_client.agents.dataset import Dataset, Tensors
from edge_client.agents.interface import Navigator
from edge_client.agents.planner.augmentation import recombined, training_episodes
from edge_client.agents.planner.config import GEOMETRY, REACH, STEP_SLOTS, PlannerSettings
from edge_client.agents.planner.features import (
    NAME,
    Instruction,
    Routes,
    Text,
    Tree,
    read_instruction,
    sentence_ends,
    text_inputs,
)
from edge_client.agents.planner.model import Network, Steps, torch_model
from edge_client.agents.planner.planning import Planner
from edge_client.agents.planner.scoring import SiteIndex, route_odds
from edge_client.learning.dropout import dropout
from edge_client.learning.tensors import as_tensors
from edge_client.runtime.snapshots import image_features
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.words import split_words
from shared.seeds import stable_hash
from shared.weights import Floats, Weights
from sim_bridges.house import House

_ASTRAY_METRES = 3.0  # a path that keeps this near to the shortest one is a single leg
_MOST_BENDS = 4
_READINGS = 3
_MOST_STEPS = 48  # of a leg's path that are in its tree, beside its goal


class Leg(NamedTuple):
    """A nearly shortest part of an episode's path, with the routes that it competes against."""

    site: SiteIndex
    tree: Tree
    goal: int  # a node
    metres: Floats  # from each node to the goal
    stands_for: Floats | float = 1.0  # how many routes each node represents, where they are a sample


class Reading(NamedTuple):
    """One guess at where an instruction's legs begin."""

    cuts: tuple[int, ...]  # the full stops that end a leg
    parts: list[Instruction]


@dataclass(frozen=True)
class Example:
    episode: Episode
    legs: list[Leg]
    whole: Instruction
    sentence_ends: list[int]
    readings: list[Reading]
    is_english: bool  # so that its mirror image can be put in words


def prepare(index: SiteIndex, episodes: Sequence[Episode], horizon: int) -> Iterator[Example]:
    made: dict[tuple[object, ...], Leg] = {}  # instructions of one path share its trees
    bends: dict[tuple[str, ...], list[int]] = {}
    for episode in episodes:
        if not (words := split_words(episode.instruction)):
            continue
        whole, path = index.read(words), [index.graph.index[viewpoint] for viewpoint in episode.path]
        ends = sentence_ends(words[: len(whole.tokens)])
        if episode.path not in bends:
            bends[episode.path] = _bends(index, path, 0, len(path) - 1)
        turns = bends[episode.path] if len(bends[episode.path]) <= min(len(ends), _MOST_BENDS) else []
        legs = []
        for first, last in pairwise([0, *turns, len(path) - 1]):
            heading = _heading(index, path[first - 1], path[first]) if first else episode.heading
            if (key := (path[first], heading, path[last])) not in made:
                made[key] = _leg(index, *key, horizon, whole.keys)
            legs.append(made[key])
        readings = [
            Reading(cuts, [index.read(words[a + 1 : b + 1]) for a, b in pairwise((-1, *cuts, len(words)))])
            for cuts in _likely_cuts(ends, [turn / (len(path) - 1) * len(words) for turn in turns])
        ]
        is_english = not {"the", "left", "right"}.isdisjoint(words) and episode.instruction.isascii()
        yield Example(episode, legs, whole, ends, readings if turns else [Reading((), [whole])], is_english)


def _bends(index: SiteIndex, path: Sequence[int], first: int, last: int) -> list[int]:
    """Returns where to cut a path into nearly shortest ones: at its widest detour, recursively."""
    graph, part = index.graph, path[first : last + 1]
    detours = graph.distances_from(part[0])[part] + graph.distances_to(part[-1])[part]
    if detours.max() - detours[0] <= _ASTRAY_METRES:
        return []
    bend = first + int(detours.argmax())
    return [*_bends(index, path, first, bend), bend, *_bends(index, path, bend, last)]


def _likely_cuts(ends: Sequence[int], expected: Sequence[float]) -> list[tuple[int, ...]]:
    """Returns the likeliest full stops to end legs, given that words are spread evenly over a path."""
    if not expected:
        return []
    near = [sorted(ends, key=lambda end: abs(end - place))[: _READINGS + 1] for place in expected]
    rising = [cuts for cuts in product(*near) if all(a < b for a, b in pairwise(cuts))]
    rising.sort(key=lambda cuts: sum((cut - place) ** 2 for cut, place in zip(cuts, expected, strict=True)))
    return rising[:_READINGS] or [tuple(ends[: len(expected)])]


def _leg(index: SiteIndex, start: int, heading: float, goal: int, horizon: int, keys: Sequence[str]) -> Leg:
    ways = index.graph.ways_from(start)
    tree = index.tree(ways, heading, horizon, keys, [*ways.path_to(goal)[:_MOST_STEPS], goal])
    metres = index.graph.distances_around(goal)[tree.waypoints].astype(np.float32)
    return Leg(index, tree, int(np.flatnonzero(tree.waypoints == goal)[0]), metres)


def _heading(index: SiteIndex, start: int, end: int) -> float:
    dx, dy, _ = index.graph.positions[end] - index.graph.positions[start]
    return float(np.arctan2(dx, dy))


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


def sample_routes(leg: Leg, count: int, random: Generator) -> Leg:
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
    return Leg(leg.site, tree.keep(nodes), goal, leg.metres[nodes], stands_for.astype(np.float32))


def mirrored_words(said: Instruction) -> Instruction:
    return said._replace(tokens=[_OTHER_SIDE.get(token, token) for token in said.tokens])


def stack(legs: Sequence[Leg]) -> Stacked:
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

Batch = Sequence[Example]


class PlannerDataset(Dataset[Example]):
    def __init__(
        self,
        settings: PlannerSettings,
        houses: Mapping[str, House],
        episodes: Sequence[Episode],
    ) -> None:
        examples: list[Example] = []
        for index in _indexes(settings, houses, episodes).values():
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
        self._options = settings.options

    def batches(self, examples: Batch, random: Generator) -> Iterator[Batch]:
        """Yields one epoch. The instructions of a path stay together, as they share the work on its tree."""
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
        """Returns the trees, each text with its tree, and the rows of whole texts and of readings."""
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
        """Returns each row's log-likelihood, half for its goal and half for any near it, and `ends_leg`."""
        device, rate = weights["reach.bias"].device, self.settings.training.dropout
        network = Network(weights, lambda values: dropout(values, rate, random) if random else values)

        def tensor(array: Any) -> Tensor:
            return torch.from_numpy(array).to(device)

        stacked, trees = stack(legs), np.array([number for _, number in rows])
        text = text_inputs([(said, legs[number].site.site_views, legs[number].tree) for said, number in rows])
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
        model = torch_model(Network(as_tensors(weights, device)), device)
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
            house.site.with_episodes(demonstrations), image_features(house, settings.features), settings
        )
        for scan, house in houses.items()
    }
