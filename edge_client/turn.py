"""A turn, in which the protocol meets learning. The protocol stores and sends; a `Learner` only computes."""

from dataclasses import dataclass, field
from typing import Protocol

from edge_client.runtime.snapshots import SiteSnapshot
from shared.errors import InputError, MissingError, StorageError
from shared.protocol.messages import Problem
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
    scans: tuple[str, ...] = ()  # the sites that L was trained in
    site: SiteSnapshot = field(default_factory=SiteSnapshot)  # as it then was, for an agent that uses a map


@dataclass(frozen=True)
class Turn:
    settings: Settings
    client: str
    round: int  # from 1
    global_weights: Weights  # G
    pinned: frozenset[str] = frozenset()
    is_last: bool = False  # it makes the robot's own model, and uploads nothing
    shares_words: bool = False  # the owner lets the upload show the site's words, and hold the word layers


@dataclass(frozen=True)
class Trained:
    private: PersonalState  # the upload is `private.weights - G`, less the layers in `private.personal`
    episodes: int  # how many the client trained on, each counted once
    loss: float


class Learner(Protocol):
    def take_turn(self, turn: Turn, private: PersonalState) -> Trained:
        """Selects, fuses and trains.

        The same arguments and data give the same result, and are not changed.
        """


class UnfitError(InputError):
    """The robot cannot take part in this run. The coordinator is told `problem`, and never the message."""

    def __init__(self, message: str, problem: Problem = "data") -> None:
        super().__init__(message)
        self.problem = problem


def problem_of(error: BaseException) -> Problem:
    """Returns the code for an error, which is all that the coordinator learns of it."""
    match error:
        case UnfitError():
            return error.problem
        case InputError():
            return "data"
        case MissingError():
            return "install"
        case StorageError():
            return "storage"
    return "error"
