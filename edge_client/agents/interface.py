"""What an agent is. Methods, federation, simulation, reports and `Policy` know no more of one than this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

import msgspec

from edge_client.runtime.answers import Decision, Plan
from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.observation import Candidate
from shared.settings.choices import as_table, flatten
from shared.settings.schema import Settings
from shared.weights import Floats, Weights

if TYPE_CHECKING:
    from onnx import GraphProto

    from edge_client.agents.dataset import Dataset
    from sim_bridges.house import House

Files = Mapping[str, bytes]  # by a name of lower-case letters and underscores
Lane = tuple[int, int]  # from one waypoint to another
Navigator = Callable[[Weights], list[list[str]]]  # the viewpoints walked in each episode, the start first

SettingsT = TypeVar("SettingsT", bound=Settings)


class Follower(Protocol):
    """Follows one instruction."""

    def step(self, viewpoint: str, candidates: Sequence[Candidate], views: Callable[[], Floats]) -> Decision:
        """The candidates are checked. `views()` checks and gives the panorama's [36, width] features."""


class Runtime(Protocol):
    """An agent's loaded graphs. Threads share one."""

    def start(self, instruction: str, heading: float) -> Follower: ...


class SitePlanner(Protocol):
    """Plans in one site, whose waypoints go by number. It keeps out of `avoid` and off the `closed` lanes."""

    graph: Graph

    def plan(
        self, instruction: str, start: int, heading: float, avoid: Collection[int], closed: Collection[Lane]
    ) -> Plan: ...

    def reroute(
        self,
        stops: Sequence[int],
        start: int,
        heading: float,
        avoid: Collection[int],
        closed: Collection[Lane],
    ) -> Plan: ...


class MapRuntime(Protocol):
    """The loaded graphs of an agent that `uses_map`."""

    scans: list[str]  # the sites in its bundle

    def at_home(self, scan: str) -> SitePlanner: ...

    def in_house(self, house: "House", demonstrations: Sequence[Episode]) -> SitePlanner: ...


@dataclass(frozen=True)
class Exported:
    graphs: Files  # ONNX
    largest_difference: Callable[[Files], float]  # in a probability, between such graphs and the torch model
    files: Files = field(default_factory=dict)  # whatever else its runtime needs
    before_int8: Callable[["GraphProto"], None] = lambda graph: None  # may edit a graph's initializers


class Agent(ABC, Generic[SettingsT]):
    """An agent under one run's settings. Only `dataset`, `navigator` and `export` may import torch."""

    settings_type: ClassVar[type[Settings]] = Settings  # a subclass declares and bounds its own settings
    presets: ClassVar[Mapping[str, Mapping[str, object]]]  # the dotted keys that differ from the defaults
    layers: ClassVar[tuple[str, ...]]  # of the global model: the units that are selected, pinned and sent
    private_layers: ClassVar[tuple[str, ...]] = ()  # in a robot's own model alone, so they are never sent
    graphs: ClassVar[tuple[str, ...]]  # that a bundle must hold
    uses_map: ClassVar[bool] = False  # it plans whole routes
    needs_captions: ClassVar[bool] = True  # in every house, where the features are captions
    needs_demonstrations: ClassVar[bool] = True  # in every house that it trains in

    def __init__(self, settings: Settings) -> None:
        refusal = f"the agent {settings.agent!r} cannot take these settings"
        try:
            typed: Any = msgspec.convert(as_table(settings), self.settings_type)
        except msgspec.ValidationError as error:
            raise InputError(f"{refusal}: {error}") from error
        if unknown := settings.agent_settings.keys() - flatten(typed).keys():
            raise InputError(f"{refusal}: it has no setting {min(unknown)!r}")
        self.settings: SettingsT = typed

    @abstractmethod
    def initial_weights(self) -> Weights:
        """The first global model, which depends on the settings alone."""

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the global model. Asked at each turn, so worth overriding where the tensors are large."""
        return {name: values.shape for name, values in self.initial_weights().items()}

    @abstractmethod
    def dataset(self, houses: "Mapping[str, House]", episodes: Sequence[Episode]) -> "Dataset[Any]":
        """What it trains on; kept for as long as the arguments stay the same. There may be no episodes."""

    @abstractmethod
    def navigator(self, houses: "Mapping[str, House]", episodes: Sequence[Episode], device: str) -> Navigator:
        """Prepares these episodes for many models: global ones, and robots' own with their private layers."""

    def notes_about(self, episodes: Sequence[Episode]) -> Iterable[str]:
        """Warnings about episodes that are beyond this agent's limits."""
        return ()

    @abstractmethod
    def export(self, weights: Weights) -> Exported:
        """From a global model, or from a robot's own with its private layers."""

    def site_files(self, houses: "Mapping[str, House]", episodes: Sequence[Episode]) -> Files:
        """The files of a robot's bundle that depend on its data alone, and so can be renewed at any time."""
        return {}

    @abstractmethod
    def runtime(self, graphs: Files, files: Files) -> Runtime | MapRuntime:
        """Loads what `export` made."""
