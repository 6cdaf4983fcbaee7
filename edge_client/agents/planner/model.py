"""The planner's network, as functions of named tensors.

A step's vector holds what it sees and how it moves, and no words, so instructions that share a start share
it. A phrase is matched with each step's vector, and its words with the captions that the step sees. The
alignment keeps the order of a whole instruction, so the words need only short convolutions.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from edge_client.agents.planner.config import (
    FAR_WORDS,
    NEAR_WORDS,
    STEP_SLOTS,
)
from edge_client.agents.planner.features import Matches, Routes, Text
from edge_client.agents.planner.reader.features import Sentence
from edge_client.agents.planner.reader.model import read
from edge_client.agents.planner.scoring import Model
from shared.navigation.words import PADDING
from shared.weights import Floats

_STEP_COST = 1.0  # a longer route has more ways to be aligned
_GROUNDING_GAIN = 2.0
_LEAST_MATCH, _CUT_LIMIT = -20.0, 8.0  # keep the odds within float32
_LEG_PRIOR = -3.0


class Steps(NamedTuple):
    vectors: Tensor  # [T, N, hidden]
    prior: Tensor  # [T, N]: a route's score before any word is heard
    reach: Tensor  # [T, N, REACH]


class Network:
    def __init__(self, weights: Mapping[str, Tensor], drop: Callable[[Tensor], Tensor] = lambda x: x) -> None:
        self._weights, self._drop = weights, drop

    def project_views(self, views: Tensor) -> Tensor:
        return self._linear("view_projection", views).relu()

    def encode_steps(self, routes: Routes) -> Steps:
        seen = self._linear("step_encoder.views", self._drop(routes.views.flatten(2)))
        step = (seen + self._linear("step_encoder.geometry", routes.geometry)).relu()
        rows = torch.arange(step.shape[0], device=step.device)[:, None] * step.shape[1]
        parent = _pick(step.flatten(0, 1), rows + routes.parents)
        so_far = routes.ancestors @ step / routes.ancestors.sum(2, keepdim=True).clamp(min=1)
        history = self._linear("route_encoder.hidden", torch.cat([step, parent, so_far], 2)).relu()
        vectors = step + self._linear("route_encoder.output", history)
        passing, stopping = self._linear("route_prior", vectors).unbind(2)
        along = (passing - _STEP_COST).unsqueeze(1) @ routes.ancestors.transpose(1, 2)
        return Steps(vectors, along.squeeze(1) + stopping, routes.reach)

    def match(self, text: Text, steps: Steps) -> Matches:
        """Matches each instruction's phrases with the steps of its own tree."""
        line = self._encode_words(text)
        words = _pick(line, text.words)
        phrases = text.phrases @ words
        batch, count, hidden = phrases.shape[0], phrases.shape[1], steps.vectors.shape[2]
        queries = self._linear("phrase_matcher.query", phrases).reshape(batch, -1, hidden)
        likeness = (queries @ steps.vectors.transpose(1, 2)).reshape(batch, count, -1) / math.sqrt(hidden)
        gates = _GROUNDING_GAIN * self._linear("grounding", _pick(line, text.landmarks))
        grounded = gates.reshape(batch, -1, 2, STEP_SLOTS) @ text.shown
        scores = likeness + text.landmark_phrases @ grounded.flatten(2)  # [B, P, steps and then stops]
        odds = (scores - scores.detach().amax(2, keepdim=True)).clamp(min=_LEAST_MATCH).exp()
        step, stop = odds.reshape(batch, count, 2, 1, -1).transpose(0, 1).unbind(2)

        sizes = text.phrases.sum(2, keepdim=True)
        cuts = self._linear("phrase_matcher.cut", phrases).clamp(-_CUT_LIMIT, _CUT_LIMIT).exp() * (sizes > 0)
        moves_on, arrives = cuts.reshape(batch, count, 2, 1, 1).transpose(0, 1).unbind(2)
        summary = torch.cat([phrases.sum(1) / sizes.sum(1), sizes.sum(1).log() - 3], 1)
        reach = (self._linear("reach", summary).unsqueeze(1) @ steps.reach.transpose(1, 2)).squeeze(1)
        ends_leg = _pick(self._linear("leg_cutter", line), text.words).squeeze(2) + _LEG_PRIOR
        return Matches(step, stop, moves_on, arrives, steps.prior + reach, ends_leg)

    def read(self, vectors: Tensor, same: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the reader's outputs for one sentence."""
        tokens, sentence = read(
            self._weights, vectors[None], same[None], torch.ones_like(vectors[:, 0]).sum()[None].long()
        )
        return tokens[0], sentence[0]

    def _encode_words(self, text: Text) -> Tensor:
        is_word = (text.tokens != PADDING).unsqueeze(1)
        embedded = self._drop(_pick(self._weights["word_embedding.table"], text.tokens))
        words = torch.cat([embedded, text.facts], 1) * is_word
        near = self._linear("word_encoder.near", _windows(words, NEAR_WORDS)).relu() * is_word
        far = self._linear("word_encoder.far", _windows(self._drop(near), FAR_WORDS)).relu()
        return self._drop(near + far)

    def _linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])


def _windows(line: Tensor, offsets: Sequence[int]) -> Tensor:
    reach, length = max(offsets), line.shape[0]
    padded = functional.pad(line, (0, 0, reach, reach))
    return torch.cat([padded[reach + offset : reach + offset + length] for offset in offsets], 1)


def _pick(table: Tensor, rows: Tensor) -> Tensor:
    """Looks rows up as `embedding` does, with a quicker gradient."""
    return table.index_select(0, rows.flatten()).reshape(*rows.shape, table.shape[1])


def torch_model(network: Network, device: str) -> Model:
    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(device)

    @torch.inference_mode()
    def project_views(features: Floats) -> Floats:
        return network.project_views(tensor(features)).cpu().numpy()

    @torch.inference_mode()
    def match(text: Text, routes: Routes) -> Matches:
        found = network.match(Text(*map(tensor, text)), network.encode_steps(Routes(*map(tensor, routes))))
        return Matches(*(part.cpu().numpy() for part in found))

    @torch.inference_mode()
    def read_sentence(sentence: Sentence) -> tuple[Floats, Floats]:
        tokens, whole = network.read(*map(tensor, sentence))
        return tokens.cpu().numpy(), whole.cpu().numpy()

    return Model(project_views, match, read_sentence)
