"""What the master control holds for one vehicle: events and the time go in, and commands come out."""

from dataclasses import dataclass

from edge_client.runtime.answers import Plan
from edge_client.vehicles.contact import Contact, Timing
from edge_client.vehicles.course import Outfit, lay_course
from edge_client.vehicles.dialects import Dialect
from edge_client.vehicles.factsheet import Factsheet
from edge_client.vehicles.job import Cancellation, Job
from edge_client.vehicles.location import Floors, Location, locate, map_ids
from edge_client.vehicles.messages import Command, Position, State, VehicleError, VehicleId
from edge_client.vehicles.progress import Progress
from edge_client.vehicles.routes import describe_obstacle, first_obstacle
from shared.site.model import Site


@dataclass(frozen=True)
class Vehicle:
    """A vehicle as its user names it. Without a dialect, it is sent the standard's spelling."""

    id: VehicleId
    dialect: Dialect | None = None


@dataclass(frozen=True)
class Status:
    """A snapshot of a vehicle and its job."""

    online: bool
    hindrance: str  # why it cannot start a job now, or ""
    hold: str  # why it cannot move now, or ""
    busy: bool
    driving: bool
    position: Position | None  # the last one reported, if the vehicle was localized
    last_node: str
    battery: float | None  # percent
    errors: tuple[str, ...]
    job: Progress | None  # the current job, or the last


class Master:
    def __init__(self, vehicle: Vehicle, floors: Floors, timing: Timing, now: float) -> None:
        self.contact, self.floors = Contact(vehicle.id, vehicle.dialect, timing, now), floors
        self.job: Job | None = None
        self.cancellation: Cancellation | None = None  # of an order that belongs to no job of ours
        self._timing = timing

    @property
    def running(self) -> Job | None:
        """The job, for as long as anything is to be sent for it."""
        return self.job if self.job and not self.job.progress.is_over else None

    def locate(self, site: Site, now: float) -> Location:
        last = self.job.progress.visited[-1:] if self.job else ()
        return locate(site, self._live_state(now), self.floors, sent_to="".join(last))

    def check(self, site: Site, plan: Plan, now: float) -> None:
        """Raises if the vehicle could not drive the plan. The site may have changed since that was made."""
        if obstacle := first_obstacle(site, plan.route):
            raise VehicleError(f"{describe_obstacle(site, obstacle)}: plan again")
        known = map_ids(site, self._live_state(now).agv_position, self.floors)
        lay_course(site, plan.route, "visit", Outfit(self.contact.vehicle.name, Factsheet(), known), 0.0)

    def prepare(self, site: Site, plan: Plan, pause: float | None, now: float) -> Progress:
        """Returns a job for `take_up`, or raises why the vehicle cannot start it now.

        If `pause` is None, the vehicle waits for a person at each stop before the goal. The caller decides
        whether an unsure plan may be sent.
        """
        if why := self._hindrance(self._live_state(now)):
            raise VehicleError(why)
        progress, start = Progress.of(plan, pause), self.locate(site, now)
        self.check(site, plan, now)
        if plan.route[0] not in start.entries:
            raise VehicleError("the vehicle has moved since the plan was made: plan again")
        return progress

    def take_up(self, progress: Progress, site: Site, now: float) -> Job:
        """Starts a job, or carries it on from how far it has got."""
        self.job, self.cancellation = Job(progress, self.contact, site, self.floors, self._timing, now), None
        return self.job

    def cancel(self, now: float) -> None:
        """Cancels the running job or, without one, whatever order the vehicle has.

        An idle vehicle is told too, since another program's job may be between two of its orders.
        """
        if self.running:
            self.running.cancel(now)
        elif not self.cancellation:
            state = self._live_state(now)
            self.cancellation = Cancellation(state.order_id, self._timing, now, in_flight=not state.busy)

    def advance(self, site: Site | None, now: float) -> list[Command]:
        """Returns the commands that are due. Call it after every event or call, and as time passes."""
        job, cancellation = self.running, self.cancellation
        commands, awaited_since = (job.advance(site, now), job.awaited_since) if job and site else ([], None)
        if cancellation:
            commands, awaited_since = cancellation.advance(self.contact, now), cancellation.sent_at
            if (
                cancellation.done
                or cancellation.ignored
                or now - cancellation.began_at > self._timing.patience
            ):
                self.cancellation = None
        return commands + self.contact.request_state(now, awaited_since)

    def status(self, now: float) -> Status:
        live, last, position = self.contact.live_state(now), self.contact.state, self.contact.position
        silence = "" if live else str(self.contact.offline_error())
        return Status(
            online=live is not None,
            hindrance=self._hindrance(live) if live else silence,
            hold=live.fault or live.hold if live else silence,
            busy=bool(self.running or (live and live.busy)),
            driving=bool(live and live.driving),
            position=position if position and position.position_initialized else None,
            last_node=last.last_node_id if last else "",
            battery=last.battery_state.battery_charge if last else None,
            errors=tuple(map(str, last.errors)) if last else (),
            job=self.job.progress if self.job else None,
        )

    def _live_state(self, now: float) -> State:
        if state := self.contact.live_state(now):
            return state
        raise self.contact.offline_error()

    def _hindrance(self, state: State) -> str:
        if self.running:
            return state.fault or state.hold or "the vehicle is busy with a job"
        return state.hindrance or ("the vehicle's last order is being cancelled" if self.cancellation else "")
