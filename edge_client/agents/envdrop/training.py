"""EnvDrop's dataset, its rollouts in the graph simulator, and its imitation and A2C losses.

A teacher-forced agent takes the teacher's actions. A sampled agent draws its own, and learns from the
teacher's advice wherever it gets to (student forcing), from rewards (A2C), or from both.

Both walk without the place memory, which then learns to correct what they chose. So the other layers, which
are all that a new site gets, never come to depend on it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from edge_client.agents.dataset import Dataset, Tensors
from edge_client.agents.envdrop.config import EnvDropSettings, EnvDropTraining, geometry_width
from edge_client.agents.envdrop.features import Odometry, Percept, Text, pad_instructions, read_instruction
from edge_client.agents.envdrop.gradients import DropoutModel, FastGradientModel
from edge_client.agents.envdrop.model import (
    IMPOSSIBLE,
    MEMORY_TABLE,
    Decision,
    Instruction,
    Model,
    Packing,
    State,
    cues_of,
    recall,
)
from edge_client.agents.interface import Navigator
from edge_client.learning.tensors import as_tensors
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.metrics import SUCCESS_METRES
from shared.weights import Floats, Weights
from sim_bridges.graph_sim import BatchSimulator, Ints, World
from sim_bridges.house import House
from sim_bridges.teacher import STOP, Route, Teacher

_MOVE_REWARD, _STOP_REWARD = 1.0, 2.0
_NAVIGATION_BATCH = 128
_BATCHES_SORTED_TOGETHER = 8


class PreparedEpisode(NamedTuple):
    episode: Episode
    text: Ints  # [2, words]
    route: Route
    true_text: Ints | None = None  # for the place memory, where `text` is redacted


Batch = Sequence[PreparedEpisode]


class Steps(NamedTuple):
    """A rollout's steps, with one row for each step of each agent, in order of time."""

    times: Ints
    agents: Ints  # the teacher-forced agents come first, one for each example
    advised: Ints  # the teacher's action
    taken: Ints
    to_go: Floats  # metres, before the action
    places: Tensor  # [rows, actions]
    log_probabilities: Tensor  # [rows, actions]
    lstm_outputs: Tensor  # [rows, hidden]


class EnvDropDataset(Dataset[PreparedEpisode]):
    settings: EnvDropSettings

    def __init__(
        self, settings: EnvDropSettings, houses: Mapping[str, House], episodes: Sequence[Episode]
    ) -> None:
        if not episodes:
            raise InputError("there are no episodes to train on")
        paths = {(episode.scan, episode.path): episode for episode in episodes}
        routes = {path: Route.of(houses[episode.scan].graph, episode) for path, episode in paths.items()}
        examples = [
            PreparedEpisode(e, read_instruction(e.instruction, settings), routes[e.scan, e.path])
            for e in episodes
        ]
        super().__init__(settings, houses, examples)
        self._world = World(houses)

    def reveal_to_private_layers(self, episodes: Sequence[Episode]) -> None:
        self.examples = [
            example._replace(true_text=read_instruction(episode.instruction, self.settings))
            for example, episode in zip(self.examples, episodes, strict=True)
        ]

    def loss(self, weights: Tensors, batch: Batch, random: Generator | None) -> Tensor:
        return self._loss_of(DropoutModel(self.settings, weights, random), batch, random)

    def gradients(self, weights: Tensors, batch: Batch, random: Generator | None) -> tuple[Tensor, Tensors]:
        """Returns the loss and the gradients that autograd would give, computed in a faster way."""
        model = FastGradientModel(self.settings, weights, random)
        loss = self._loss_of(model, batch, random)
        return loss.detach(), model.gradients(loss)

    def batches(self, examples: Batch, random: Generator) -> Iterator[Batch]:
        """Yields one epoch's batches, which have nearly equal sizes and instructions of similar length."""
        count = -(-len(examples) // self.settings.training.batch)
        batches = np.array_split(random.permutation(len(examples)), count)
        lengths = np.array([example.text.shape[1] for example in examples])
        for start in range(0, count, _BATCHES_SORTED_TOGETHER):
            group = batches[start : start + _BATCHES_SORTED_TOGETHER]
            pool = np.concatenate(group)
            by_length = np.array_split(pool[np.argsort(lengths[pool], kind="stable")], len(group))
            for number in random.permutation(len(group)):
                yield [examples[place] for place in by_length[number]]

    def private_weights(self, stored: Weights) -> Weights:
        slots = self.settings.personal.place_memory * len(self.houses)
        return stored or ({MEMORY_TABLE: np.zeros(slots, np.float32)} if slots else {})

    def _loss_of(self, model: Model, batch: Batch, random: Generator | None) -> Tensor:
        recipe = self.settings.training
        if random is None:
            recipe = msgspec.structs.replace(recipe, teacher_weight=1.0, student_weight=0.0, a2c_weight=0.0)
        return rollout_loss(model, self._world, batch, recipe, random)


def navigator(
    settings: EnvDropSettings, houses: Mapping[str, House], episodes: Sequence[Episode], device: str
) -> Navigator:
    world = World(houses)
    return lambda weights: navigate(Model(settings, as_tensors(weights, device)), world, episodes)


class Rollout:
    """A batch of agents that walk in the graph simulator. An agent that stops leaves the batch.

    Each episode has `copies` agents, and agent n has episode n % len(episodes). Copies share one row of the
    batch for as long as they act alike. `around`, `simulator` and decisions are indexed by row, and `rows`
    gives the row of each walking agent.
    """

    def __init__(
        self,
        model: Model,
        world: World,
        episodes: Sequence[Episode],
        texts: Sequence[NDArray[np.int64]],
        copies: int = 1,
    ) -> None:
        self._model = model
        self._device = next(iter(model.weights.values())).device
        self._odometry = Odometry(model.settings.model, len(episodes))
        self._instruction, self._state = model.encode(Text(*map(self._tensor, pad_instructions(texts))))
        self.walking = np.arange(copies * len(episodes))  # the agents that have not stopped
        self.rows = self.walking % len(episodes)
        self.simulator = BatchSimulator(world, episodes)
        self.around = self.simulator.observe()

    def decide(self, *, recalling: bool) -> Decision:
        """Scores each row's actions. The place memory counts only if `recalling` is true."""
        percept = Percept(*map(self._tensor, self._odometry.perceive(self.around)))
        step = self._model.step if recalling else self._model.decode
        decision = step(self._instruction, self._state, percept, self._packing())
        self._state = decision.state
        return decision

    def act(self, actions: Ints) -> None:
        """Carries out one action for each walking agent."""
        moving = actions != STOP
        self.walking = self.walking[moving]
        if len(self.walking) == 0:
            return
        # Each distinct choice of a row and a candidate becomes a row of the next batch.
        chosen = np.zeros(self.around.candidates.shape, np.bool_)
        choices = self.rows[moving], actions[moving] - 1
        chosen[choices] = True
        self.rows = chosen.cumsum().reshape(chosen.shape)[choices] - 1
        parents, slots = chosen.nonzero()
        self._odometry.move(self.around, parents, slots)
        self.simulator.move(parents, slots)
        self.around = self.simulator.observe()
        if parents.tolist() != list(range(len(chosen))):
            self._keep(parents)

    def _packing(self) -> Packing:
        columns, settings = self.simulator.world.panoramas.columns, self._model.settings
        if columns is None:
            return Packing()
        kept, width = columns.shape[1], settings.features.width
        # A feature's geometry follows its view's columns, and is always kept.
        places = np.empty((len(self.simulator.nodes), kept + geometry_width(settings.model)), np.int64)
        places[:, :kept] = columns[self.simulator.nodes]
        places[:, kept:] = width + np.arange(geometry_width(settings.model))
        return Packing(width - kept, self._tensor(places))

    def _keep(self, rows: Ints) -> None:
        kept = self._tensor(rows)
        self._instruction = Instruction(*(part.index_select(0, kept) for part in self._instruction))
        self._state = State(*(part.index_select(0, kept) for part in self._state))

    def _tensor(self, array: NDArray[np.generic]) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


@torch.no_grad()
def navigate(model: Model, world: World, episodes: Sequence[Episode]) -> list[list[str]]:
    """Returns the waypoints that the agent visits in each episode when it always takes its best action."""
    paths = [[episode.path[0]] for episode in episodes]
    texts = [read_instruction(episode.instruction, model.settings) for episode in episodes]
    order = sorted(range(len(episodes)), key=lambda number: texts[number].shape[1])
    for start in range(0, len(order), _NAVIGATION_BATCH):
        batch = order[start : start + _NAVIGATION_BATCH]
        rollout = Rollout(model, world, [episodes[n] for n in batch], [texts[n] for n in batch])
        for _ in range(model.settings.model.max_steps):
            rollout.act(rollout.decide(recalling=True).logits.argmax(1).cpu().numpy())
            if len(rollout.walking) == 0:
                break
            for number, node in zip(rollout.walking, rollout.simulator.nodes, strict=True):
                paths[batch[number]].append(world.viewpoints[node])
    return paths


def rollout_loss(
    model: Model,
    world: World,
    batch: Batch,
    recipe: EnvDropTraining,
    random: np.random.Generator | None,
) -> Tensor:
    teacher_forced = len(batch) if recipe.teacher_weight else 0
    sampled = len(batch) if recipe.student_weight or recipe.a2c_weight or not teacher_forced else 0
    limit = model.settings.model.max_steps
    if recipe.a2c_weight:
        # A2C values an unfinished walk by the critic's view from one step past the limit.
        allowed = [limit + 1] * len(batch)
    else:
        allowed = [min(limit, len(example.episode.path) + recipe.student_slack) for example in batch]
    limits = np.array([limit] * teacher_forced + allowed[:sampled])
    steps = _walk(model, world, batch, teacher_forced, limits, random)
    is_forced = steps.agents < teacher_forced
    weights = np.where(is_forced, recipe.teacher_weight, recipe.student_weight) / len(batch)
    imitated = _of_actions(steps.log_probabilities, steps.advised)
    if MEMORY_TABLE in model.weights:
        imitated = imitated + _of_actions(_with_place_memory(model, batch, steps), steps.advised)
    loss = -imitated @ _tensor_like(imitated, weights * (steps.times < limit))
    if recipe.a2c_weight:
        loss = loss + recipe.a2c_weight * _a2c_loss(model, steps, teacher_forced, recipe)
    return loss


def _walk(
    model: Model,
    world: World,
    batch: Batch,
    teacher_forced: int,
    allowed: Ints,
    random: np.random.Generator | None,
) -> Steps:
    """Rolls the batch out and returns its steps. Agent n takes at most `allowed[n]` of them."""
    copies = len(allowed) // len(batch)
    rollout = Rollout(model, world, [each.episode for each in batch], [each.text for each in batch], copies)
    teacher = Teacher([example.route for example in batch] * copies)
    records, places, logits, lstm_outputs, earlier_rows = [], [], [], [], 0
    for time in range(allowed.max()):
        agents, rows, decision = rollout.walking, rollout.rows, rollout.decide(recalling=False)
        advice = teacher.advise(agents, rollout.around, rows)
        taken = advice.actions
        if teacher_forced < len(allowed):
            assert random is not None
            drawn = sample_actions(decision.logits.detach().cpu().numpy()[rows], random)
            taken = np.where(agents < teacher_forced, taken, drawn)
        records.append(
            (np.full(len(agents), time), agents, advice.actions, taken, advice.to_go, earlier_rows + rows)
        )
        places.append(torch.from_numpy(rollout.around.places).to(decision.logits.device))
        logits.append(decision.logits)
        lstm_outputs.append(decision.lstm_output)
        earlier_rows += len(decision.logits)
        rollout.act(np.where(time + 1 < allowed[agents], taken, STOP))
        if len(rollout.walking) == 0:
            break
    times, agents, advised, taken, to_go, rows = map(np.concatenate, zip(*records, strict=True))
    tables = _stack(places, 0), _stack(logits, IMPOSSIBLE).log_softmax(1), torch.cat(lstm_outputs)
    return Steps(times, agents, advised, taken, to_go, *(_rows_of(table, rows) for table in tables))


def _with_place_memory(model: Model, batch: Batch, steps: Steps) -> Tensor:
    """Returns the log probabilities with the place memory added. Only the memory gets their gradient."""
    texts = [example.text if example.true_text is None else example.true_text for example in batch]
    tokens = torch.from_numpy(pad_instructions(texts).tokens)
    cues = cues_of(_rows_of(tokens.to(steps.places.device), steps.agents % len(batch)))
    recalled = recall(model.weights[MEMORY_TABLE], *cues, steps.places)
    return (steps.log_probabilities.detach() + recalled).log_softmax(1)


def sample_actions(logits: Floats, random: np.random.Generator) -> Ints:
    """Draws from the softmax by the Gumbel trick, with numbers that are the same on every device."""
    return np.asarray((logits + random.gumbel(size=logits.shape)).argmax(1))


def _a2c_loss(model: Model, steps: Steps, teacher_forced: int, recipe: EnvDropTraining) -> Tensor:
    rows = np.flatnonzero(steps.agents >= teacher_forced)
    times, agents, taken = steps.times[rows], steps.agents[rows] - teacher_forced, steps.taken[rows]
    values = model.value(_rows_of(steps.lstm_outputs, rows))
    limit = model.settings.model.max_steps
    returns = discounted_returns(
        times, agents, taken, steps.to_go[rows], values.detach().cpu().numpy(), limit, recipe.discount
    )
    log_probabilities = _rows_of(steps.log_probabilities, rows)
    advantage = _tensor_like(values, returns) - values
    entropy = -(log_probabilities.exp() * log_probabilities).sum(1)
    policy = -_of_actions(log_probabilities, taken) * advantage.detach()
    counted = _tensor_like(values, times < limit)
    return ((policy + 0.5 * advantage**2 - recipe.entropy_weight * entropy) * counted).sum() / counted.sum()


def discounted_returns(
    times: Ints, agents: Ints, taken: Ints, to_go: Floats, values: Floats, limit: int, discount: float
) -> Floats:
    """Returns each step's discounted return.

    A move earns 1 if it shortens the remaining way, and a stop earns 2 near the goal. Otherwise each loses as
    much.
    """
    returns = np.empty_like(values)
    later_return, later_to_go = np.zeros((2, agents.max() + 1), np.float32)
    for time in range(times.max(), -1, -1):
        now = times == time
        who = agents[now]
        moved = np.where(later_to_go[who] < to_go[now], _MOVE_REWARD, -_MOVE_REWARD)
        stopped = np.where(to_go[now] < SUCCESS_METRES, _STOP_REWARD, -_STOP_REWARD)
        earned = np.where(taken[now] == STOP, stopped, moved + discount * later_return[who])
        returns[now] = later_return[who] = values[now] if time == limit else earned
        later_to_go[who] = to_go[now]
    return returns


def _stack(tables: Sequence[Tensor], padding: float) -> Tensor:
    widest = max(table.shape[1] for table in tables)
    return torch.cat([torch.constant_pad_nd(each, (0, widest - each.shape[1]), padding) for each in tables])


def _rows_of(tensor: Tensor, rows: Ints) -> Tensor:
    return tensor.index_select(0, torch.from_numpy(rows).to(tensor.device))


def _of_actions(log_probabilities: Tensor, actions: Ints) -> Tensor:
    return log_probabilities.gather(1, torch.from_numpy(actions[:, None]).to(log_probabilities.device))[:, 0]


def _tensor_like(tensor: Tensor, values: object) -> Tensor:
    return torch.as_tensor(values, dtype=tensor.dtype, device=tensor.device)
