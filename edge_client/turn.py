"""Where the protocol meets learning. The protocol stores and sends; a `Learner` only computes."""

from dataclasses import dataclass, field
from typing import Protocol

from shared.settings.schedule import is_last_turn
from shared.settings.schema import Settings
from shared.weights import Weights


@dataclass(frozen=True)
class PersonalState:
    """What a robot keeps between turns and never sends. A newcomer's is empty."""

    weights: Weights = field(default_factory=dict)  # L, the robot's own model, and its place memory
    fusion: Weights = field(default_factory=dict)  # W, for each tensor that was ever personal
    moments: Weights = field(default_factory=dict)  # the optimizer's state; names start with their layer
    mixing: dict[str, float] = field(default_factory=dict)  # a, by layer
    personal: tuple[str, ...] = ()  # the layers withheld in the latest turn, pinned ones included
    turns: int = 0
    scans: tuple[str, ...] = ()  # the houses that L was trained in


@dataclass(frozen=True)
class Turn:
    settings: Settings
    client: str
    round: int  # from 1
    global_weights: Weights  # G
    pinned: frozenset[str] = frozenset()
    is_last: bool = None  # type: ignore[assignment]  # it uploads nothing; unset, any turn past the rounds

    def __post_init__(self) -> None:
        object.__setattr__(self, "is_last", is_last_turn(self.settings, self.round, self.is_last))


@dataclass(frozen=True)
class Trained:
    private: PersonalState  # the upload is `private.weights - G`, less the layers in `private.personal`
    episodes: int  # how many the client trained on, each counted once
    loss: float


class Learner(Protocol):
    def take_turn(self, turn: Turn, private: PersonalState) -> Trained:
        """Select, fuse and train. The same arguments and data give the same result, and are not changed."""
