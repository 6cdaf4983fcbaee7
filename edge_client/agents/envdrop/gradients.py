"""EnvDrop's model in training: dropout, and a fast way to the gradients that autograd would give.

Left to itself, autograd forms a full-sized gradient of every weight and of the instruction's context at each
step, and adds them up. Here those operands are constants to autograd. The model records the two vectors whose
outer product each step would contribute, and multiplies them all at once at the end of the rollout.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_client.agents.envdrop.config import EnvDropSettings
from edge_client.agents.envdrop.features import Text
from edge_client.agents.envdrop.model import MEMORY_TABLE, Instruction, Model, State
from edge_client.learning.dropout import dropout, dropout_mask

_PACKED_FROM = 384  # hidden units, from which `packed_lstm` is faster than torch's fused kernel


class _Product(NamedTuple):
    inputs: Tensor
    outputs: Tensor


class _ContextUse(NamedTuple):
    """A product that a step took with the instruction's context."""

    product: _Product
    over_words: bool  # whether the outputs, and not the inputs, have one number a word
    sources: Tensor  # [B]: the encoded instruction that each agent follows


class DropoutModel(Model):
    """The model with dropout, which is off if there is no source of randomness."""

    def __init__(
        self, settings: EnvDropSettings, weights: Mapping[str, Tensor], random: np.random.Generator | None
    ) -> None:
        super().__init__(settings, weights)
        self._random = random

    def drop(self, values: Tensor) -> Tensor:
        rate = self.settings.training.dropout
        return values if self._random is None else dropout(values, rate, self._random)

    def join_features(self, views: Tensor, geometry: Tensor) -> Tensor:
        """Applies feature dropout while joining, which saves a pass over the largest arrays."""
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
        word_weight, state_weight, word_bias, state_bias = self._lstm_weights(direction)
        return packed_lstm(
            words[..., :-1], words[..., -1] == 0, word_weight, state_weight, word_bias + state_bias
        )


class FastGradientModel(DropoutModel):
    """A model that records its steps' products, and computes the weights' gradients from them.

    It serves one batch: encode once, take the steps, and then ask for the gradients of a loss. Encoding is
    left to autograd. A step must use its weights through `linear`, or `gradients` fails.
    """

    def __init__(
        self, settings: EnvDropSettings, weights: Mapping[str, Tensor], random: np.random.Generator | None
    ) -> None:
        super().__init__(settings, {name: w.detach().requires_grad_() for name, w in weights.items()}, random)
        self._constants = weights
        self._encoded: tuple[Tensor, ...] = ()
        self._products: dict[str, list[_Product]] = defaultdict(list)
        self._context_uses: list[_ContextUse] = []

    def encode(self, text: Text[Tensor]) -> tuple[Instruction, State]:
        instruction, state = super().encode(text)
        self._encoded = (instruction.context, *state)
        self._start = State(*(part.detach().requires_grad_() for part in state))
        return instruction._replace(context=instruction.context.detach()), self._start

    def linear(self, name: str, inputs: Tensor) -> Tensor:
        if not self._encoded:
            return super().linear(name, inputs)
        weight, bias = self._constants[f"{name}.weight"], self._constants.get(f"{name}.bias")
        outputs = functional.linear(inputs, weight, bias)
        self._products[name].append(_Product(inputs, outputs.requires_grad_()))
        return outputs

    def match_words(self, query: Tensor, instruction: Instruction) -> Tensor:
        scores = super().match_words(query, instruction)
        self._context_uses.append(_ContextUse(_Product(query, scores), True, instruction.sources))
        return scores

    def blend_words(self, attention: Tensor, instruction: Instruction) -> Tensor:
        blend = super().blend_words(attention, instruction)
        self._context_uses.append(_ContextUse(_Product(attention, blend), False, instruction.sources))
        return blend

    @torch.no_grad()
    def gradients(self, loss: Tensor) -> dict[str, Tensor]:
        """Returns the gradients by tensor name. A layer that the loss did not use has none."""
        products = [p for each in self._products.values() for p in each] + [
            use.product for use in self._context_uses
        ]
        wanted = [*self.weights.values(), *self._start, *(product.outputs for product in products)]
        raw = torch.autograd.grad(loss, wanted, allow_unused=True)
        direct, count = self._by_name(raw), len(self.weights)
        pairs = zip(wanted[count:], raw[count:], strict=True)
        found = (torch.zeros_like(value) if gradient is None else gradient for value, gradient in pairs)
        start_grads, deferred = [next(found), next(found)], {}
        for name, each in self._products.items():
            output_grads = torch.cat([next(found) for _ in each])
            deferred[f"{name}.weight"] = output_grads.T @ torch.cat([product.inputs for product in each])
            if f"{name}.bias" in self.weights:
                deferred[f"{name}.bias"] = output_grads.sum(0)
        encoded_grads = [self._context_gradient(list(found)), *start_grads]
        weight_grads = torch.autograd.grad(self._encoded, wanted[:count], encoded_grads, allow_unused=True)
        encoder = self._by_name(weight_grads)
        if missed := (direct.keys() - {MEMORY_TABLE}) | (encoder.keys() & deferred.keys()):
            raise RuntimeError(
                f"the fast gradients miss a use of {', '.join(sorted(missed))}: "
                "a weight belongs either to `encode`, or to steps that use it through `linear`"
            )
        return encoder | direct | deferred

    def _by_name(self, gradients: Sequence[Tensor | None]) -> dict[str, Tensor]:
        """Returns the weights' gradients by name. They come first in the sequence."""
        return {name: g for name, g in zip(self.weights, gradients, strict=False) if g is not None}

    def _context_gradient(self, output_grads: list[Tensor]) -> Tensor:
        """Returns the context's gradient. Each use adds an outer product over words and hidden units."""
        by_word, by_unit = [], []
        for use, gradient in zip(self._context_uses, output_grads, strict=True):
            by_word.append(gradient if use.over_words else use.product.inputs)
            by_unit.append(use.product.inputs if use.over_words else gradient)
        places = _places_by_source(torch.cat([use.sources for use in self._context_uses]))
        words, units = (functional.pad(torch.cat(rows), (0, 0, 0, 1)) for rows in (by_word, by_unit))
        return functional.embedding(places, words).transpose(1, 2) @ functional.embedding(places, units)


def _places_by_source(sources: Tensor) -> Tensor:
    """Returns a table whose row s lists the places where `sources` is s, padded with `len(sources)`."""
    counts = sources.bincount()
    places = sources.new_full((len(counts), int(counts.max())), len(sources))
    filled = torch.arange(places.shape[1], device=sources.device) < counts[:, None]
    return places.masked_scatter_(filled, sources.argsort(stable=True))


def packed_lstm(
    words: Tensor, real: Tensor, word_weight: Tensor, state_weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    """Runs an LSTM that skips padding, and that takes one large product for each weight's gradient.

    Returns the outputs [B, words, units], which mean nothing at padding, and each row's last cell.
    """
    lengths = real.sum(1)
    longest_first = lengths.argsort(descending=True, stable=True)
    times, ranks = real[longest_first].T.nonzero().T
    rows = longest_first[ranks]
    places = torch.zeros_like(real, dtype=torch.int64)
    places[rows, times] = torch.arange(len(rows), device=rows.device)
    packed = words.flatten(0, 1).index_select(0, rows * real.shape[1] + times)
    inputs = functional.linear(packed, word_weight, bias)
    sizes = times.bincount().tolist()
    outputs, cells = _Recurrence.apply(inputs, state_weight, sizes)  # type: ignore[no-untyped-call]
    last = places.gather(1, lengths[:, None] - 1).flatten()
    return outputs.index_select(0, places.flatten()).unflatten(0, real.shape), cells.index_select(0, last)


class _Recurrence(torch.autograd.Function):
    """An LSTM's recurrence over a packed sequence.

    The rows are in order of time. Time t has `sizes[t]` rows, which continue the first rows of time t - 1.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
        gates, outputs, cells = inputs.clone(), [], []
        output = cell = inputs.new_zeros(sizes[0], weight.shape[1])
        earlier_outputs, earlier_cells = [], []
        for now in gates.split_with_sizes(sizes):
            earlier_outputs.append(output[: len(now)])
            earlier_cells.append(cell[: len(now)])
            input_gate, forget_gate, cell_gate, output_gate = now.addmm_(earlier_outputs[-1], weight.T).chunk(
                4, 1
            )
            cell = (forget_gate.sigmoid_() * earlier_cells[-1]).addcmul_(
                input_gate.sigmoid_(), cell_gate.tanh_()
            )
            output = cell.tanh().mul_(output_gate.sigmoid_())
            outputs.append(output)
            cells.append(cell)
        results = torch.cat(outputs), torch.cat(cells)
        ctx.save_for_backward(weight, gates, results[1], torch.cat(earlier_outputs), torch.cat(earlier_cells))
        ctx.sizes = sizes
        return results

    @staticmethod
    def backward(ctx: Any, output_grads: Tensor, cell_grads: Tensor) -> tuple[Tensor, Tensor, None]:
        weight, gates, cells, earlier_outputs, earlier_cells = ctx.saved_tensors
        gate_grads, parts = torch.empty_like(gates), (gates, cells, earlier_cells, output_grads, cell_grads)
        times = zip(*(part.split_with_sizes(ctx.sizes) for part in (gate_grads, *parts)), strict=True)
        next_output_grad = next_cell_grad = cells[:0]  # what the next word sends back
        for gate_grad, now, cell, earlier_cell, own_output_grad, own_cell_grad in reversed(list(times)):
            input_gate, forget_gate, cell_gate, output_gate = now.chunk(4, 1)
            tanh_cell, output_grad = cell.tanh(), _add_to_first_rows(own_output_grad, next_output_grad)
            cell_grad = _add_to_first_rows(own_cell_grad, next_cell_grad).add_(
                _tanh_backward(output_grad * output_gate, tanh_cell)
            )
            each_gate_grad = [
                _sigmoid_backward(cell_grad * cell_gate, input_gate),
                _sigmoid_backward(cell_grad * earlier_cell, forget_gate),
                _tanh_backward(cell_grad * input_gate, cell_gate),
                _sigmoid_backward(output_grad * tanh_cell, output_gate),
            ]
            next_output_grad, next_cell_grad = (
                torch.cat(each_gate_grad, 1, out=gate_grad) @ weight,
                cell_grad * forget_gate,
            )
        return gate_grads, gate_grads.T @ earlier_outputs, None


# Each gives the gradient at an activation's input, from the gradient at its output and that output.
_sigmoid_backward, _tanh_backward = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward


def _add_to_first_rows(whole: Tensor, first_rows: Tensor) -> Tensor:
    total = whole.clone()
    total[: len(first_rows)] += first_rows
    return total
