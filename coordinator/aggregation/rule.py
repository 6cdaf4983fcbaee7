"""The interface of an aggregation rule, and the look-up of a rule by its name."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from coordinator.aggregation import rules
from shared.errors import InputError, did_you_mean
from shared.protocol.codec import Encoded
from shared.settings.schema import FederationSettings
from shared.weights import Floats, Weights

ENTRY_POINTS = "edgenavi.aggregation_rules"


class Update(NamedTuple):
    """One client's update, as a rule gets it.

    `delta` holds whole layers, and each look-up reads one tensor from disk into a new array. A rule may
    therefore go through the updates twice, or tensor by tensor, and so decides how much memory it uses.
    """

    client: str
    episodes: int  # as the client claims
    delta: Encoded
    was_noted: bool = False  # the rule had a note on the client's last update, or on many recent ones
    discount: float = 1.0  # below 1 for a late update; a rule applies it after screening the delta


class Aggregate(NamedTuple):
    delta: Weights  # a tensor that is absent stays as it is
    notes: dict[str, str]  # by client: what was done to its update, in words
    squares: Mapping[str, float] = {}  # by layer: the updates' mean squared norm, which limits the momentum


# The updates come in order of name. Float sums depend on their order, so a rule keeps to that one.
Rule = Callable[[Sequence[Update], FederationSettings], Aggregate]


def dot(first: Floats, second: Floats) -> float:
    """Returns the dot product. It avoids BLAS, whose result would depend on the number of threads."""
    return float(np.einsum("i,i->", first.ravel(), second.ravel()))


def find_rule(name: str) -> Rule:
    modules = [module.name for module in pkgutil.iter_modules(rules.__path__)]
    known = {module.replace("_", "-"): f"{rules.__name__}.{module}:aggregate" for module in modules}
    if name not in known:
        from importlib.metadata import entry_points  # Its import and its search cost megabytes.

        known |= {entry.name: entry.value for entry in entry_points(group=ENTRY_POINTS)}
    if name not in known:
        raise InputError(f"federation.aggregation: there is no rule {name!r}; {did_you_mean(name, known)}")
    rule: Rule = pkgutil.resolve_name(known[name])
    return rule
