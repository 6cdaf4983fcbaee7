"""The agent in training: dropout, and gradients that take one large product for a whole rollout.

Left to itself, autograd forms a full-sized gradient of every weight and of the instruction's context at each
step, and adds them up. Here those operands are constants to autograd. The tape keeps the two vectors whose
outer product each step would contribute, and multiplies them all at once at the end.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_client.learning.dropout import dropout, dropout_mask
from edge_client.learning.packed_lstm import packed_lstm
from edge_client.model.agent import Agent, Instruction, State
from edge_client.model.place_memory import MEMORY_TABLE
from edge_client.senses import Text
from shared.settings.schema import Settings
from shared.weights import layer_of

_ENCODER_LAYERS = ("word_embedding", "instruction_lstm", "projection")
_PACKED_FROM = 384  # hidden units


class _Product(NamedTuple):
    inputs: Tensor
    outputs: Tensor


class _Reading(NamedTuple):
    product: _Product
    over_words: bool  # whether the outputs, and not the inputs, have one number a word
    sources: Tensor  # [B]: the encoded instruction that each agent follows


class TapedAgent(Agent):
    """Good for one batch: encode once, step, then ask for the gradients of a loss.

    Without a source of randomness there is no dropout.
    """

    def __init__(
        self, settings: Settings, weights: Mapping[str, Tensor], random: np.random.Generator | None
    ) -> None:
        super().__init__(
            settings,
            {n: w.detach().requires_grad_(layer_of(n) in _ENCODER_LAYERS) for n, w in weights.items()},
        )
        self._memory = [self.weights[MEMORY_TABLE].requires_grad_()] if MEMORY_TABLE in weights else []
        self._random = random
        self._products: dict[str, list[_Product]] = defaultdict(list)
        self._readings: list[_Reading] = []

    def encode(self, text: Text[Tensor]) -> tuple[Instruction, State]:
        instruction, state = super().encode(text)
        self._encoded = (instruction.context, *state)
        self._start = State(*(part.detach().requires_grad_() for part in state))
        return instruction._replace(context=instruction.context.detach()), self._start

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        outputs = super().linear(name, inputs)
        if not name.startswith(_ENCODER_LAYERS):
            self._products[name].append(_Product(inputs, outputs.requires_grad_()))
        return outputs

    def match_words(self, query: Tensor, instruction: Instruction) -> Tensor:
        scores = super().match_words(query, instruction)
        self._readings.append(_Reading(_Product(query, scores), True, instruction.sources))
        return scores

    def blend_words(self, attention: Tensor, instruction: Instruction) -> Tensor:
        blend = super().blend_words(attention, instruction)
        self._readings.append(_Reading(_Product(attention, blend), False, instruction.sources))
        return blend

    def drop(self, values: Tensor) -> Tensor:
        rate = self.settings.training.dropout
        return values if self._random is None else dropout(values, rate, self._random)

    def join_features(self, views: Tensor, geometry: Tensor) -> Tensor:
        """Drops features on their way into the result, which saves a pass over the largest arrays."""
        rate, width = self.settings.training.feature_dropout, views.shape[2]
        if self._random is None or rate == 0:
            return super().join_features(views, geometry)
        joined = views.new_empty(*views.shape[:2], width + geometry.shape[2])
        torch.mul(views, dropout_mask(views, rate, self._random), out=joined[..., :width])
        joined[..., width:] = geometry
        return joined

    def read(self, direction: str, words: Tensor) -> tuple[Tensor, Tensor]:
        if self.settings.model.hidden < _PACKED_FROM or words.is_cuda:
            return super().read(direction, words)
        word_weight, state_weight, word_bias, state_bias = self._reader(direction)
        return packed_lstm(
            words[..., :-1], words[..., -1] == 0, word_weight, state_weight, word_bias + state_bias
        )

    @torch.no_grad()
    def gradients(self, loss: Tensor) -> dict[str, Tensor]:
        """By tensor name. A layer that the loss did not use has none."""
        products = [p for each in self._products.values() for p in each] + [r.product for r in self._readings]
        wanted = [*self._start, *self._memory, *(product.outputs for product in products)]
        found = iter(torch.autograd.grad(loss, wanted, materialize_grads=True))
        at_start = [next(found), next(found)]
        gradients = {MEMORY_TABLE: next(found)} if self._memory else {}
        for name, each in self._products.items():
            at_outputs = torch.cat([next(found) for _ in each])
            gradients[f"{name}.weight"] = at_outputs.T @ torch.cat([product.inputs for product in each])
            if f"{name}.bias" in self.weights:
                gradients[f"{name}.bias"] = at_outputs.sum(0)
        encoder = {name: w for name, w in self.weights.items() if layer_of(name) in _ENCODER_LAYERS}
        at_encoded = [self._context_gradient(list(found)), *at_start]
        at_encoder = torch.autograd.grad(self._encoded, list(encoder.values()), at_encoded)
        return dict(zip(encoder, at_encoder, strict=True)) | gradients

    def _context_gradient(self, at_outputs: list[Tensor]) -> Tensor:
        """Each reading adds (one number a word) x (one number a unit) to its instruction's context."""
        by_word, by_unit = [], []
        for reading, gradient in zip(self._readings, at_outputs, strict=True):
            by_word.append(gradient if reading.over_words else reading.product.inputs)
            by_unit.append(reading.product.inputs if reading.over_words else gradient)
        places = _places_by_source(torch.cat([reading.sources for reading in self._readings]))
        words, units = (functional.pad(torch.cat(rows), (0, 0, 0, 1)) for rows in (by_word, by_unit))
        return functional.embedding(places, words).transpose(1, 2) @ functional.embedding(places, units)


def _places_by_source(sources: Tensor) -> Tensor:
    """Row s lists the places where `sources` is s, padded with one past the last place."""
    counts = sources.bincount()
    places = sources.new_full((len(counts), int(counts.max())), len(sources))
    filled = torch.arange(places.shape[1], device=sources.device) < counts[:, None]
    return places.masked_scatter_(filled, sources.argsort(stable=True))
