"""Limits the server's momentum by how far the robots' updates agree.

Momentum m makes a lasting mean go 1 / (1 - m) times as far. Many unlike sites need that, as their updates
mostly cancel and leave a short mean. The mean of a few sites, or of alike ones, is nearly a whole update.
The same momentum would carry the model far past where any of them trained it, to weights so large that
local training breaks down.

A layer's *agreement* is the squared norm of its mean over the mean squared norm of its updates. It is 1 for
equal updates, and 1 / n for n at right angles. The momentum is at most 1 minus the agreement.
"""

from collections import Counter
from collections.abc import Mapping

from coordinator.aggregation.rule import dot
from shared.weights import Weights, layer_of

# Where single updates are hidden, the agreement is taken as this over their number. It leaves a cohort of 12
# the momentum of 0.85 that it was tuned with.
_ASSUMED_AGREEMENT = 1.8


def agreement_of(means: Weights, squares: Mapping[str, float], robots: int) -> dict[str, float]:
    """Returns each layer's agreement. `squares` has its updates' mean squared norm, where that is known."""
    of_mean: Counter[str] = Counter()
    for name, mean in means.items():
        of_mean.update({layer_of(name): dot(mean, mean)})
    return {
        layer: min(1, square / squares[layer] if squares.get(layer) else _ASSUMED_AGREEMENT / robots)
        for layer, square in of_mean.items()
    }
