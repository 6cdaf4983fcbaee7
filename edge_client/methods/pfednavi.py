"""pFedNavi, which chooses a robot's personal layers and fuses them with the global model.

L is the robot's own model, and G is the global model. A personal layer starts from an element-wise blend.
`select_layers` and `fuse_layers` are the paper's first two equations. The third, aggregation, is the
coordinator's.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from edge_client.agents.dataset import Example, Tensors
from edge_client.methods.interface import ClientContext, LocalInit
from shared.seeds import stable_hash
from shared.settings.schedule import is_warming_up
from shared.settings.schema import PersonalSettings
from shared.weights import layer_of, layers_of

Gradients = Callable[[Tensors], Tensors]  # of the imitation loss, at the given weights
Choice = tuple[frozenset[str], dict[str, float]]  # the personal layers, and each layer's a
_FIRST_FUSION_WEIGHT = 0.5


def start(context: ClientContext) -> LocalInit:
    def choose(gradients: Gradients) -> Choice:
        mixing = learn_mixing(context.shared, context.own, gradients, context.turn.settings.personal)
        return select_layers(mixing, context.turn.pinned, context.turn.settings.personal), mixing

    return personalize(context, choose)


def personalize(context: ClientContext, choose: Callable[[Gradients], Choice]) -> LocalInit:
    """Fuses the layers that `choose` picks, unless this turn trains a plain copy of the global model.

    Selection alone makes G collapse: robots withhold the layers in which G is worse than their own, so nobody
    improves those layers. Three things prevent that. No robot selects while G warms up. A share of the later
    turns trains a plain copy of G. And layers are judged on a fold that the previous turn left out, since a
    robot always prefers its own layers on examples that it has just learnt.
    """
    settings, turn, turns = context.turn.settings.personal, context.turn, context.private.turns
    warming_up = is_warming_up(turn.settings, turn.round)
    is_plain = not turn.is_last and (warming_up or context.random.random() < settings.plain_share)
    examples = context.dataset.examples
    _, held_out = hold_out(examples, turns - 1, settings.folds)
    kept, _ = hold_out(examples, turns, settings.folds)
    gradients = partial(context.imitation_gradients, held_out)
    personal, mixing = choose(gradients) if turns and not is_plain else (turn.pinned, {})
    weights, fusion = fuse(context, personal if turns else (), gradients)
    return LocalInit(weights, examples if turn.is_last or warming_up else kept, personal, fusion, mixing)


def learn_mixing(
    shared: Tensors, own: Tensors, gradients: Gradients, settings: PersonalSettings
) -> dict[str, float]:
    """Returns each layer's a = sigmoid(logit), learnt by gradient descent on the loss of (1 - a) G + a L."""
    towards_own = {name: own[name] - shared[name] for name in shared}
    logits = {layer: torch.zeros(()) for layer in layers_of(shared)}
    for _ in range(settings.select_steps):
        a = {layer: float(logit.sigmoid()) for layer, logit in logits.items()}
        mixed = {name: shared[name].add(towards_own[name], alpha=a[layer_of(name)]) for name in shared}
        for name, gradient in gradients(mixed).items():
            layer = layer_of(name)
            slope = float(gradient.flatten() @ towards_own[name].flatten())
            logits[layer] -= settings.select_rate * slope * a[layer] * (1 - a[layer])
    return {layer: float(logit.sigmoid()) for layer, logit in logits.items()}


def select_layers(
    mixing: Mapping[str, float], pinned: Collection[str], settings: PersonalSettings
) -> frozenset[str]:
    """Returns the pinned layers, and up to a budget of those with the largest a above the threshold."""
    eligible = [layer for layer, a in mixing.items() if a > settings.threshold and layer not in pinned]
    eligible.sort(key=lambda layer: -mixing[layer])
    return frozenset([*pinned, *eligible[: settings.budget]])


def fuse_layers(
    shared: Tensors, own: Tensors, fusion: Tensors, gradients: Gradients, settings: PersonalSettings
) -> tuple[Tensors, Tensors]:
    """Returns the fused model and the learnt W. Tensors in `fusion` are L + W * (G - L), and others are G."""
    towards_shared = {name: shared[name] - own[name] for name in fusion}

    def fused(fusion: Tensors) -> Tensors:
        return shared | {name: own[name].addcmul(w, towards_shared[name]) for name, w in fusion.items()}

    for _ in range(settings.fuse_steps if fusion else 0):
        fused_gradients = gradients(fused(fusion))
        fusion = fusion | {
            name: (w - settings.fuse_rate * _normalized(fused_gradients[name] * towards_shared[name])).clamp(
                0, 1
            )
            for name, w in fusion.items()
            if name in fused_gradients
        }
    return fused(fusion), fusion


def fuse(context: ClientContext, layers: Collection[str], gradients: Gradients) -> tuple[Tensors, Tensors]:
    """Fuses these layers, starting from the W that the robot has kept."""
    fusion = {}
    for name, tensor in context.shared.items():
        if layer_of(name) in layers:
            stored = context.private.fusion.get(name)
            fusion[name] = (
                torch.full_like(tensor, _FIRST_FUSION_WEIGHT) if stored is None else tensor.new_tensor(stored)
            )
    return fuse_layers(context.shared, context.own, fusion, gradients, context.turn.settings.personal)


def _normalized(gradient: Tensor) -> Tensor:
    """Returns the gradient scaled to a root mean square of 1, since W's raw gradient is tiny."""
    return gradient / (gradient.square().mean().sqrt() + 1e-20)


def hold_out(examples: Sequence[Example], fold: int, folds: int) -> tuple[list[Example], list[Example]]:
    """Returns the examples outside a fold, and those in it. A path stays in its fold when others are added.

    If the fold would hold no path or every path, one path is held out instead. If there is only one path, it
    is in both lists.
    """
    hashes = {path: stable_hash("fold", path) for path in {example.episode.path_id for example in examples}}
    if len(hashes) == 1:
        return list(examples), list(examples)
    held = {path for path, value in hashes.items() if value % folds == fold % folds}
    if len(held) in (0, len(hashes)):
        held = {sorted(hashes, key=hashes.__getitem__)[fold % len(hashes)]}
    return (
        [example for example in examples if example.episode.path_id not in held],
        [example for example in examples if example.episode.path_id in held],
    )
