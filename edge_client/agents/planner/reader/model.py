"""The reader's network, as a function of named tensors.

Two bidirectional LSTMs read the encoder's vectors. Between them, each token looks at the whole sentence and
at the other mentions of its place, since "do not enter the lab until you have seen the store" undoes no
visit.
"""

import math
from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn import functional

from edge_client.agents.planner.reader.config import HEADS, HIDDEN, SCALE


def read(
    weights: Mapping[str, Tensor],
    vectors: Tensor,
    same: Tensor,
    lengths: Tensor,
    drop: Callable[[Tensor], Tensor] = lambda values: values,
) -> tuple[Tensor, Tensor]:
    """Returns the outputs of each token, as [sentences, tokens, outputs], and those of each sentence."""
    scaled = {name: SCALE * weight for name, weight in weights.items() if name.startswith("reader_")}
    places = torch.arange(vectors.shape[1], device=vectors.device)
    is_token = places < lengths[:, None]
    backwards = torch.where(is_token, lengths[:, None] - 1 - places, places)[
        :, :, None
    ]  # Padding stays last.

    def linear(name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, scaled[f"{name}.weight"], scaled[f"{name}.bias"])

    def reverse(states: Tensor) -> Tensor:
        return states.gather(1, backwards.expand_as(states))

    def lstm(name: str, inputs: Tensor) -> Tensor:
        bias, zeros = scaled[f"{name}.bias"], inputs.new_zeros(1, inputs.shape[0], HIDDEN // 2)
        parameters = [scaled[f"{name}.weight"], scaled[f"{name}.recurrent"], bias, torch.zeros_like(bias)]
        return torch.lstm(inputs, (zeros, zeros), parameters, True, 1, 0.0, bias.requires_grad, False, True)[
            0
        ]

    def both_ways(layer: str, inputs: Tensor) -> Tensor:
        return torch.cat(
            [lstm(f"{layer}.forward", inputs), reverse(lstm(f"{layer}.backward", reverse(inputs)))], 2
        )

    def heads(states: Tensor) -> Tensor:
        return states.reshape(states.shape[0], -1, HEADS, HIDDEN // HEADS).transpose(1, 2)

    words = _normalized(linear("reader_projection", drop(vectors)))
    states = _normalized(words + 2 * both_ways("reader_syntax", drop(words)))

    query, key, value = map(heads, linear("reader_attention.inputs", drop(states)).split(HIDDEN, 2))
    scores = query @ key.transpose(2, 3) / math.sqrt(HIDDEN // HEADS)
    attended = scores.masked_fill(~is_token[:, None, None], -1e4).softmax(3) @ value
    context = torch.cat([attended.transpose(1, 2).flatten(2), same @ states], 2)
    states = _normalized(states + linear("reader_attention.output", drop(context)))

    states = drop(_normalized(states + 2 * both_ways("reader_meaning", drop(states))))
    mean = (states * is_token[:, :, None]).sum(1) / lengths[:, None]
    largest = states.masked_fill(~is_token[:, :, None], -1e4).amax(1)
    return linear("reader_heads.token", states), linear(
        "reader_heads.sentence", torch.cat([mean, largest], 1)
    )


def _normalized(states: Tensor) -> Tensor:
    return functional.layer_norm(states, (HIDDEN,))
