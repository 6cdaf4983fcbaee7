"""Methods that only a simulation can run. No robot loads them, whatever a coordinator announces.

Each module here is a method, named as its file with dashes. It has a `start` function like those in
`edge_client.methods`. It may also have `SETTINGS`, which it needs whatever the user chose, and `POOLED`,
which gives all houses to one client.
"""

import importlib
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from edge_client.methods import METHODS
from shared.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from edge_client.methods.interface import Method


class SimulatedMethod(NamedTuple):
    start: "Method"
    settings: Mapping[str, object]
    pooled: bool


def load_method(name: str) -> SimulatedMethod:
    modules = {method: f"edge_client.methods.{method}" for method in METHODS}
    modules |= {m.name.replace("_", "-"): f"{__name__}.{m.name}" for m in pkgutil.iter_modules(__path__)}
    if name not in modules:
        raise InputError(f"there is no method {name!r}; {did_you_mean(name, modules)}")
    module = importlib.import_module(modules[name])
    return SimulatedMethod(module.start, getattr(module, "SETTINGS", {}), getattr(module, "POOLED", False))
