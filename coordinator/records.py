"""What a run remembers."""

from typing import NamedTuple

from msgspec import Struct, field

from shared.protocol.messages import Blob, Offer
from shared.settings.schema import Settings

DEPARTED = ("lost", "left", "finished", "revoked", "incompatible", "unavailable")


class Progress(Struct, frozen=True, kw_only=True):
    run: str
    settings: Settings
    model: Blob  # the snapshot that decodes to G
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
        """A masked update fits only the sum of its own round."""
        return self.settings.federation.continuous and not self.settings.privacy.keyholders

    @property
    def current_round(self) -> int:
        """The round that is open or next; once the run is done, the number of the clients' last turn."""
        return max(self.closed, self.settings.federation.rounds if self.is_done else 0) + 1

    @property
    def state(self) -> str:
        return "done" if self.is_done else "paused" if self.paused else "running"


class Verdict(Struct, frozen=True):
    """How a client's part in the open round ended: with an update on disk, or with a reason."""

    offer: Offer | None = None
    refusal: str = ""
    late_from: int = 0  # the round that the update was trained in, if that has closed


class Client(Struct, kw_only=True):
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
    held_out: int = 0  # episodes
    # The rest serves continuous runs; see `rounds.demand`.
    revision: str = ""
    turns_due: int = 0
    own_round: int = 0  # of its own turn, unless it has had news or an update included since
    drawn_round: int = 0  # the earliest since its latest verdict
    was_late: bool = False
    episodes: int = 0  # the most that an included update has claimed


class RoundRecord(Struct, frozen=True, kw_only=True):
    round: int
    cohort: tuple[str, ...]
    included: tuple[str, ...]
    refused: dict[str, str] = field(default_factory=dict)  # with the reason
    bounded: dict[str, str] = field(default_factory=dict)  # included, with the aggregation rule's note
    missing: tuple[str, ...] = ()  # did not deliver by the deadline
    late: dict[str, int] = field(default_factory=dict)  # included, and by how many rounds they were late
    restored: int | None = None  # the round whose model this one brought back
    bytes_up: int  # since the round before closed
    bytes_down: int
    seconds: float  # from opening, or from the coordinator's start if that was later
    sha256: str  # of the model that the round made


class Schedule(NamedTuple):
    start: int  # `federation.schedule_start`
    episodes: int
    lost_share: float


class Heartbeat(Struct, frozen=True):
    """The serving process's sign of life."""

    at: float  # on the machine's monotonic clock, which nobody sets
    broker_lost_at: float | None  # seconds since 1970; None while it is connected


class RunState(NamedTuple):
    """All that serving starts from."""

    progress: Progress
    snapshot: bytes
    verdicts: dict[str, Verdict]  # of the open round, or late ones that wait for the next
    clients: list[Client]
    bytes_in_rounds: tuple[int, int]  # up and down, in all closed rounds
