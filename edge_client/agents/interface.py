"""The interface of an agent.

Methods, federation, simulation, reports and `Policy` know no more of one than this.
"""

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
from shared.weights import WORD_LAYER, Floats, Weights

if TYPE_CHECKING:
    from onnx import GraphProto

    from edge_client.agents.dataset import Dataset
    from edge_client.runtime.snapshots import ImageFeatures
    from shared.site.model import Site
    from sim_bridges.house import House

Files = Mapping[str, bytes]  # by a name of lower-case letters and underscores, but not "site" or "features"
Lane = tuple[int, int]  # from one waypoint to another
Navigator = Callable[[Weights], list[list[str]]]  # the viewpoints walked in each episode, the start first

SettingsT = TypeVar("SettingsT", bound=Settings)


class Follower(Protocol):
    """Follows one instruction."""

    def step(self, viewpoint: str, candidates: Sequence[Candidate], views: Callable[[], Floats]) -> Decision:
        """Decides among checked candidates. `views()` returns the panorama's [36, width] features."""


class Runtime(Protocol):
    """The loaded graphs of an agent that chooses one step at a time. Threads share one."""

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


class MapRuntime(ABC):
    """The loaded graphs of an agent that `uses_map`. Threads share one."""

    @abstractmethod
    def planner(self, site: "Site", image_features: "ImageFeatures") -> SitePlanner: ...


@dataclass(frozen=True)
class Exported:
    """A model as an agent has traced it."""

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
    # Layers with a row for each word. A robot sends them only if its owner shares its words.
    word_layers: ClassVar[tuple[str, ...]] = (WORD_LAYER,)
    graphs: ClassVar[tuple[str, ...]]  # that a bundle must hold
    uses_map: ClassVar[bool] = False  # it plans whole routes, so its state and bundle hold its site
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
        """Returns the first global model, which depends on the settings alone."""

    def tensor_shapes(self) -> dict[str, tuple[int, ...]]:
        """Returns the global model's shapes. Each turn asks, so override it where the tensors are large."""
        return {name: values.shape for name, values in self.initial_weights().items()}

    @abstractmethod
    def dataset(self, houses: "Mapping[str, House]", episodes: Sequence[Episode]) -> "Dataset[Any]":
        """Returns what it trains on, which is kept while the arguments stay the same.

        There may be no episodes.
        """

    @abstractmethod
    def navigator(
        self,
        houses: "Mapping[str, House]",
        episodes: Sequence[Episode],
        device: str,
        demonstrations: Sequence[Episode] = (),
    ) -> Navigator:
        """Returns a function that walks these episodes with any model.

        A robot's own knows its demonstrations.
        """

    def notes_about(self, episodes: Sequence[Episode]) -> Iterable[str]:
        """Returns warnings about episodes that are beyond this agent's limits."""
        return ()

    @abstractmethod
    def export(self, weights: Weights) -> Exported:
        """Traces a global model, or a robot's own with its private layers."""

    def ready_made(self) -> tuple[Files, Files] | None:
        """Returns the graphs and files of its first model, where that is worth using as it is.

        It needs no torch.
        """
        return None

    def made_up_trials(self) -> "Sequence[tuple[Site, Sequence[Episode]]]":
        """Returns made-up sites with instructions, always the same, on which any robot can judge a model.

        Only an agent that `uses_map` can have them.
        """
        return ()

    def fetch(self) -> None:
        """Downloads what it needs from the model hub. Only a command that a user gave may call this."""

    @abstractmethod
    def runtime(self, graphs: Files, files: Files) -> Runtime | MapRuntime:
        """Loads what `export` made."""
