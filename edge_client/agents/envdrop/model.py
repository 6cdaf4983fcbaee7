"""EnvDrop's encoder, decoder and critic (Tan et al., 2019), as functions of named tensors.

Weights are a plain mapping, so that a mix of two models is a model. EnvDrop repeats a view's four angle
numbers 32 times; `angle_gain` scales one copy instead, which spans the same functions for less work.

A robot's own model also has a place memory: a table of how strongly each word points to each waypoint of its
site. People who send a robot past "the fish painting" teach it where that is, whatever its camera shows. That
means nothing at another site, so the global model has no such table and no upload can hold one. Pairs of a
word and a waypoint are hashed into the table, so the table keeps its size when the map grows.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from edge_client.agents.envdrop.config import MEMORY_LAYER, EnvDropSettings, is_grounded
from edge_client.agents.envdrop.features import Percept, Text
from shared.navigation.words import DIRECTION_TOKENS, END, PADDING

IMPOSSIBLE = -1e9  # a logit whose probability is exactly zero
_HOLD_GATES = (-50.0, 50.0, 0.0, 0.0)  # input gate shut, forget gate open
_GROUNDING_GAIN = 4.0  # one number among hundreds would otherwise be learnt slowly

# Stored place memories depend on these three.
MEMORY_TABLE = f"{MEMORY_LAYER}.table"
_SLOT_STRIDE = 40_503  # scatters a waypoint's words over the table
_MEMORY_GAIN = 20.0  # a pair occurs only a few times in an epoch, and must be learnt from those


class Instruction(NamedTuple):
    context: Tensor  # [B, words, hidden]
    padding: Tensor  # [B, words]: 0 at a word, IMPOSSIBLE after the last
    columns: Tensor  # [B, words]: the caption column that would show each word
    sources: Tensor  # [B]: each row's place in the batch that was encoded
    cue_offsets: Tensor  # [B, words]: from a waypoint's code to each word's slot in the place memory
    cue_weights: Tensor  # [B, words]: equal for all words that can name a place, and 0 for the rest


class State(NamedTuple):
    hidden: Tensor  # [B, hidden]
    cell: Tensor  # [B, hidden]


class Decision(NamedTuple):
    logits: Tensor  # [B, 1 + K]: STOP, then the candidates
    state: State
    lstm_output: Tensor  # [B, hidden], the critic's input


class Packing(NamedTuple):
    """The feature columns that a percept holds, when its views omit columns that are zero."""

    omitted: int = 0
    columns: Tensor | None = None  # [B, at least as many as any feature keeps]

    def pack(self, whole: Tensor) -> Tensor:
        if self.columns is None:
            return whole
        return whole.gather(1, self.columns[:, : whole.shape[1] - self.omitted])

    def unpack(self, packed: Tensor) -> Tensor:
        if self.columns is None:
            return packed
        rows, kept = packed.shape
        return packed.new_zeros(rows, kept + self.omitted).scatter_(1, self.columns[:, :kept], packed)


_UNPACKED = Packing()


class Model:
    def __init__(self, settings: EnvDropSettings, weights: Mapping[str, Tensor]) -> None:
        self.settings = settings
        self.weights = weights

    def encode(self, text: Text[Tensor]) -> tuple[Instruction, State]:
        real = text.tokens != PADDING
        words = self.drop(functional.embedding(text.tokens, self.weights["word_embedding.table"]))
        words = torch.cat([words, (~real).to(words.dtype)[..., None]], 2)
        # Each instruction is reversed within its own length, so padding comes last in both directions.
        place = real.long().cumsum(1)
        reverse = torch.where(real, place[:, -1:] - place, torch.ones_like(place).cumsum(1) - 1)
        forward, forward_cell = self.read("forward", words)
        backward, backward_cell = self.read("backward", _gather_rows(words, reverse))
        context = torch.cat([forward, _gather_rows(backward, reverse)], 2)
        padding = torch.where(real, 0.0, IMPOSSIBLE)
        hidden = torch.tanh(self.linear("projection", (context + padding[..., None]).max(1).values))
        cell = torch.cat([backward_cell, forward_cell], 1)
        instruction = Instruction(
            self.drop(context), padding, text.columns, _rows(real), *cues_of(text.tokens)
        )
        return instruction, State(hidden, cell)

    def step(
        self, instruction: Instruction, state: State, percept: Percept[Tensor], packing: Packing = _UNPACKED
    ) -> Decision:
        decision = self.decode(instruction, state, percept, packing)
        if MEMORY_TABLE not in self.weights:
            return decision
        cues = instruction.cue_offsets, instruction.cue_weights
        recalled = recall(self.weights[MEMORY_TABLE], *cues, percept.places)
        return decision._replace(logits=decision.logits + recalled)

    def decode(
        self, instruction: Instruction, state: State, percept: Percept[Tensor], packing: Packing
    ) -> Decision:
        """Takes a step without the place memory, as at a site that the agent has never been to."""
        action = self.drop(torch.tanh(self.linear("action_embedding", self._scale_geometry(percept.pose))))
        attended_views = self._attend_to_views(state.hidden, percept, packing)
        gates = self.linear("decoder_lstm", torch.cat([action, attended_views, state.hidden], 1))
        input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, 1)
        cell = forget_gate.sigmoid() * state.cell + input_gate.sigmoid() * cell_gate.tanh()
        lstm_output = output_gate.sigmoid() * cell.tanh()
        hidden = self._attend_to_words(self.drop(lstm_output), instruction, percept, packing)
        logits = self._score(self.drop(hidden), instruction, percept, packing)
        return Decision(logits, State(hidden, cell), lstm_output)

    def value(self, lstm_output: Tensor) -> Tensor:
        return self.linear("critic.value", self.drop(self.linear("critic.hidden", lstm_output).relu()))[:, 0]

    # The subclasses in `gradients.py` override the next six methods, to add dropout and to save work.

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def match_words(self, query: Tensor, instruction: Instruction) -> Tensor:
        return dot_each(query, instruction.context)

    def blend_words(self, attention: Tensor, instruction: Instruction) -> Tensor:
        return weighted_sum(attention, instruction.context)

    def drop(self, values: Tensor) -> Tensor:
        return values

    def join_features(self, views: Tensor, geometry: Tensor) -> Tensor:
        return torch.cat([views, geometry], 2)

    def read(self, direction: str, words: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the outputs and the last cell of one direction of the instruction's LSTM.

        The last input flags padding, at which the cell keeps its value. That does what a packed sequence
        would, but it exports to ONNX and runs on the fused CPU kernel.
        """
        weights = self._lstm_weights(direction)
        half = self.settings.model.hidden // 2
        hold = torch.tensor([gate for gate in _HOLD_GATES for _ in range(half)]).to(words)[:, None]
        weights[0] = torch.cat([weights[0], hold], 1)
        if words.is_cuda:
            weights = in_one_buffer(weights)
        start = words.new_zeros(1, words.shape[0], half)
        training = torch.is_grad_enabled()
        outputs, _, cell = torch.lstm(words, (start, start), weights, True, 1, 0.0, training, False, True)
        return outputs, cell[0]

    def _lstm_weights(self, direction: str) -> list[Tensor]:
        names = ("word.weight", "state.weight", "word.bias", "state.bias")
        return [self.weights[f"instruction_lstm.{direction}.{name}"] for name in names]

    def _scale_geometry(self, geometry: Tensor) -> Tensor:
        return geometry * self.settings.model.angle_gain

    def _features(self, views: Tensor, geometry: Tensor) -> Tensor:
        return self.join_features(views, self._scale_geometry(geometry))

    def _attend_to_views(self, hidden: Tensor, percept: Percept[Tensor], packing: Packing) -> Tensor:
        views = self._features(percept.views, percept.view_angles)
        query = self.linear("visual_attention", self.drop(hidden))
        attention = dot_each(packing.pack(query), views).softmax(1)
        return packing.unpack(weighted_sum(attention, views))

    def _attend_to_words(
        self, lstm_output: Tensor, instruction: Instruction, percept: Percept[Tensor], packing: Packing
    ) -> Tensor:
        query = self.linear("instruction_attention.query", lstm_output)
        if not is_grounded(self.settings):
            attention = (self.match_words(query, instruction) + instruction.padding).softmax(1)
            attended = [self.blend_words(attention, instruction)]
        else:
            # Each word's context gains one number: how much of that word the current views show.
            shown = packing.unpack(percept.views.mean(1))
            visible = _GROUNDING_GAIN * shown.gather(1, instruction.columns).sqrt()
            query, visible_weight = query.split_with_sizes([self.settings.model.hidden, 1], 1)
            scores = self.match_words(query, instruction) + visible_weight * visible
            attention = (scores + instruction.padding).softmax(1)
            attended = [self.blend_words(attention, instruction), (attention * visible).sum(1, keepdim=True)]
        return torch.tanh(self.linear("instruction_attention.output", torch.cat([*attended, lstm_output], 1)))

    def _score(
        self, hidden: Tensor, instruction: Instruction, percept: Percept[Tensor], packing: Packing
    ) -> Tensor:
        query = self.linear("candidate_scorer.query", hidden)
        if is_grounded(self.settings):
            query = query.scatter_add(1, instruction.columns, self._landmark_gains(hidden, instruction))
        candidates = self._features(
            _gather_rows(percept.views, percept.candidate_views), percept.candidate_geometry
        )
        logits = dot_each(packing.pack(query), candidates)
        return functional.pad(torch.where(percept.candidate_mask, logits, IMPOSSIBLE), (1, 0))

    def _landmark_gains(self, hidden: Tensor, instruction: Instruction) -> Tensor:
        """Returns how much a candidate gains by showing each word, as [B, words]."""
        query = self.linear("candidate_scorer.landmark", hidden)
        query, gain = query.split_with_sizes([self.settings.model.hidden, 1], 1)
        attention = (self.match_words(query, instruction) + instruction.padding).softmax(1)
        return attention * (_GROUNDING_GAIN * (1 + gain))


def in_one_buffer(weights: list[Tensor]) -> list[Tensor]:
    """Returns an LSTM's tensors laid end to end in one storage. Otherwise cuDNN warns at each call."""
    parts = torch.cat([weight.flatten() for weight in weights]).split([weight.numel() for weight in weights])
    return [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]


# Both products take a row vector on the left. With a column vector, bmm is much slower on a CPU.


def dot_each(query: Tensor, items: Tensor) -> Tensor:
    """Returns the dot products [B, N] of a query [B, D] with its items [B, N, D]."""
    return torch.bmm(query.unsqueeze(1), items.transpose(1, 2)).squeeze(1)


def weighted_sum(weights: Tensor, items: Tensor) -> Tensor:
    """Returns the sum [B, D] of items [B, N, D] under weights [B, N]."""
    return torch.bmm(weights.unsqueeze(1), items).squeeze(1)


def _gather_rows(items: Tensor, places: Tensor) -> Tensor:
    """Returns the items [B, N, D] at places [B, K], as [B, K, D]. Copying whole rows beats `gather`."""
    return functional.embedding(places + _rows(places)[:, None] * items.shape[1], items.flatten(0, 1))


def _rows(batch: Tensor) -> Tensor:
    return torch.arange(batch.shape[0], device=batch.device)


def cues_of(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the tokens' cue offsets and weights. Words such as "left" name no place, and get no weight."""
    is_direction = (tokens >= DIRECTION_TOKENS.start) & (tokens < DIRECTION_TOKENS.stop)
    is_cue = ((tokens > END) & ~is_direction).float()
    return tokens * _SLOT_STRIDE, is_cue * (_MEMORY_GAIN / is_cue.sum(1, keepdim=True).clamp(min=1).sqrt())


def recall(table: Tensor, cue_offsets: Tensor, cue_weights: Tensor, places: Tensor) -> Tensor:
    """Returns what each action's logit gains from the waypoint where the action ends, as [B, actions]."""
    slots = (cue_offsets.unsqueeze(2) + places.unsqueeze(1)) % len(table)
    return cue_weights.unsqueeze(1).bmm(table[slots]).squeeze(1)
