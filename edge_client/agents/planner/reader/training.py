"""The reader's loss: the likelihood of each label that a sentence has."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_client.agents.planner.reader import features
from edge_client.agents.planner.reader.features import precedence
from edge_client.agents.planner.reader.labels import Labelled
from edge_client.agents.planner.reader.model import read

_WRONG = -1e4
# The loss is of outputs that are this much sharper than those that a plan uses, since training leaves the
# network too sure. It was chosen on the development half of the sites in tests/.
_TEMPERATURE = 1.2


def loss(
    weights: Mapping[str, Tensor],
    batch: Sequence[Labelled],
    drop: Callable[[Tensor], Tensor] = lambda values: values,
) -> Tensor:
    """Returns the mean over the sentences of the negative log-likelihood of all their labels."""
    device = weights["reader_projection.bias"].device
    lengths = [len(example.labels.tokens) for example in batch]
    size, most_places = (len(batch), max(lengths)), max(1, *(len(example.labels.places) for example in batch))
    vectors, same = (
        np.zeros((*size, features.INPUT_WIDTH), np.float32),
        np.zeros((*size, size[1]), np.float32),
    )
    means = np.zeros((len(batch), most_places, size[1]), np.float32)
    ranks = np.full((len(batch), most_places), np.nan, np.float32)
    # Each label marks the outputs that are right. A group of outputs with no mark has no label.
    right_of_tokens = np.zeros((*size, features.TOKEN_OUTPUTS), bool)
    right_of_places = np.zeros((len(batch), most_places, features.TOKEN_OUTPUTS), bool)
    right_of_sentences = np.zeros((len(batch), features.SENTENCE_OUTPUTS), bool)
    for row, ((sentence, labels), length) in enumerate(zip(batch, lengths, strict=True)):
        vectors[row, :length], same[row, :length, :length] = sentence
        right_of_sentences[row, features.INTENT][list(labels.intents)] = True
        _mark(right_of_sentences[row], (features.CAVEAT, labels.caveat), (features.IS_ROUTE, labels.is_route))
        for columns, tags in (
            (features.PLACE_TAG, labels.place_tags),
            (features.DIRECTIONS_TAG, labels.directions_tags),
        ):
            if tags:
                right_of_tokens[row, :, columns][range(length), tags] = True
        for token, is_new in labels.new_visits.items():
            _mark(right_of_tokens[row, token], (features.IS_NEW_VISIT, is_new))
        for number, place in enumerate(labels.places):
            means[row, number, place.tokens] = 1 / len(place.tokens)
            ranks[row, number] = np.nan if place.rank is None else place.rank
            right_of_places[row, number, features.ROLE][list(place.roles)] = True
            _mark(
                right_of_places[row, number],
                (features.RETURNS, place.returns),
                (features.QUANTITY, place.quantity),
            )

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(device)

    outputs = read(weights, tensor(vectors), tensor(same), tensor(np.array(lengths)), drop)
    tokens, sentences = (_TEMPERATURE * each for each in outputs)
    places = tensor(means) @ tokens
    is_earlier = tensor(ranks[:, :, None] < ranks[:, None])
    total = functional.softplus(-precedence(places)[is_earlier]).sum()
    total += _surprise(tokens, tensor(right_of_tokens), [features.PLACE_TAG, features.IS_NEW_VISIT])
    total += 0.3 * _surprise(
        tokens, tensor(right_of_tokens), [features.DIRECTIONS_TAG]
    )  # Its ends are vague.
    total += _surprise(places, tensor(right_of_places), [features.ROLE, features.RETURNS, features.QUANTITY])
    total += _surprise(
        sentences, tensor(right_of_sentences), [features.INTENT, features.CAVEAT, features.IS_ROUTE]
    )
    return total / len(batch)


def _mark(right: np.ndarray, *labels: tuple[slice, int | None]) -> None:
    for columns, label in labels:
        if label is not None:
            right[columns][int(label)] = True


def _surprise(outputs: Tensor, right: Tensor, groups: Iterable[slice]) -> Tensor:
    """Returns the summed negative log-probability of the right choices, in each group that has a label."""
    total = outputs.new_zeros(())
    for columns in groups:
        has_label = right[..., columns].any(-1)
        logits, allowed = outputs[..., columns][has_label], right[..., columns][has_label]
        total = total + (logits.logsumexp(1) - logits.masked_fill(~allowed, _WRONG).logsumexp(1)).sum()
    return total
