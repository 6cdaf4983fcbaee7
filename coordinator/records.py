"""The records that a run stores. Their field names are a stored format, and must not change."""

from typing import NamedTuple

from msgspec import Struct

from shared.protocol.messages import Blob, Fault, Offer
from shared.settings.schema import Settings

DEPARTED = ("lost", "left", "finished", "revoked", "incompatible", "unavailable")
BUSY = ("training", "uploading")


class Progress(Struct, frozen=True, kw_only=True):
    """Where a run stands."""

    run: str
    settings: Settings
    model: Blob  # the snapshot: the bytes that robots decode to the global model
    closed: int = 0  # rounds so far
    cohort: tuple[str, ...] = ()  # of the open round; empty between rounds
    lacks_quorum: bool = False  # the open round has been due without one
    paused: bool = False
    stopped: bool = False
    scheduled_episodes: int = 0  # the fleet's, when a continuous run's schedule last went back
    lost_share: float = 0.0  # of a round, lost to late updates and not yet added to that schedule

    @property
    def is_done(self) -> bool:
        federation = self.settings.federation
        return self.stopped or (self.closed >= federation.rounds and not federation.continuous)

    @property
    def takes_late_updates(self) -> bool:
        """A continuous run takes late updates, unless they are masked for the sum of their own round."""
        return self.settings.federation.continuous and not self.settings.privacy.keyholders

    @property
    def current_round(self) -> int:
        """The round that is open or next. Once the run is done, it is the number of the last turn."""
        return max(self.closed, self.settings.federation.rounds if self.is_done else 0) + 1

    @property
    def state(self) -> str:
        return "done" if self.is_done else "paused" if self.paused else "running"


class Verdict(Struct, frozen=True):
    """How a robot's part in the open round ended: with an update on disk, or with a reason."""

    offer: Offer | None = None
    refusal: str = ""
    late_from: int = 0  # the round that the update was trained in, if that has closed


class Client(Struct, kw_only=True):
    """The coordinator's record of one robot. Only `rounds.machine` changes it."""

    name: str
    activity: str = "lost"  # as last reported, "reconnecting", or one of `DEPARTED`
    reason: str = ""  # why its latest turn did not count
    seen_at: float = 0.0  # seconds since 1970
    bytes_up: int = 0
    bytes_down: int = 0
    included: int = 0  # rounds that included its update
    included_round: int = 0  # in which the latest of those updates was trained
    included_sha256: str = ""  # of that update
    bundle_at: float | None = None  # when the model in its bundle was exported, in seconds since 1970
    successes: int = 0  # of that bundle, if it shares them
    held_out: int = 0  # the demonstrations that it was scored on
    faults: frozenset[Fault] = frozenset()  # as last reported
    # The rest serves continuous runs; see `rounds.cohort`.
    revision: str = ""  # changes when its data does
    turns_due: int = 0  # for its new data
    own_round: int = 0  # of its latest own turn; 0 after new data or an included update
    drawn_round: int = 0  # the earliest that it was drawn for since its latest verdict
    was_late: bool = False
    episodes: int = 0  # the most that an included update has claimed


class RoundRecord(Struct, frozen=True, kw_only=True):
    """What happened in a round that has closed."""

    round: int
    cohort: tuple[str, ...] = ()
    included: tuple[str, ...] = ()
    refused: dict[str, str] = {}  # with the reason
    bounded: dict[str, str] = {}  # included, with the aggregation rule's note
    missing: tuple[str, ...] = ()  # did not deliver by the deadline
    late: dict[str, int] = {}  # included, and by how many rounds they were late
    restored: int | None = None  # the round whose model this one brought back
    bytes_up: int = 0  # since the round before closed
    bytes_down: int = 0
    seconds: float = 0.0  # from opening, or from the coordinator's start if that was later
    sha256: str = ""  # of the model that the round made


class Schedule(NamedTuple):
    """Where a continuous run's schedule of rates stands. See `Progress` for the last two fields."""

    start: int  # `federation.schedule_start`
    episodes: int
    lost_share: float


class Heartbeat(Struct, frozen=True):
    """The serving process's sign of life."""

    at: float  # on the machine's monotonic clock, which nobody sets
    broker_lost_at: float | None  # seconds since 1970; None while it is connected


class RunState(NamedTuple):
    """Everything that a coordinator reads from the run's folder when it starts."""

    progress: Progress
    snapshot: bytes
    verdicts: dict[str, Verdict]  # of the open round, or late ones that wait for the next
    clients: list[Client]
    bytes_in_rounds: tuple[int, int]  # up and down, in all closed rounds
