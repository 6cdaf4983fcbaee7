"""VDA 5050's master control for one vehicle: events and the time go in, and commands come out."""

from dataclasses import dataclass

from edge_client.vehicles.contact import Contact, Timing
from edge_client.vehicles.job import ENDS, Cancellation, Job, Phase, hindrance
from edge_client.vehicles.location import Blocked, Floors, Location, locate
from edge_client.vehicles.messages import Command, Position, State, VehicleError, VehicleId
from edge_client.vehicles.order import Plan, Planner
from shared.navigation.graph import Graph


@dataclass(frozen=True)
class Progress:
    """A snapshot of a job."""

    phase: Phase
    order_id: str
    route: tuple[str, ...]  # the current order's, so a detour replaces it
    reached: int  # the index in `route` of the last waypoint passed, or -1
    stops: tuple[str, ...]  # the stops still to come, the goal last
    visited: tuple[str, ...]  # the stops made
    blocked: tuple[Blocked, ...]
    reason: str  # why the job failed, or ""

    @property
    def ended(self) -> bool:
        return self.phase in ENDS


@dataclass(frozen=True)
class Status:
    """A snapshot of a vehicle and its job."""

    online: bool
    hindrance: str  # why it cannot start a job now, or ""
    hold: str  # why it stands still for the time being, or ""
    busy: bool
    driving: bool
    position: Position | None  # the last one reported, if the vehicle was localized
    last_node: str
    errors: tuple[str, ...]
    job: Progress | None  # the current job, or the last


class Master:
    def __init__(self, vehicle: VehicleId, floors: Floors, timing: Timing, now: float) -> None:
        self.contact = Contact(vehicle, timing, now)
        self.job: Job | None = None
        self._floors, self._timing = floors, timing
        self._cancellation: Cancellation | None = None  # for an order that belongs to no job of ours

    @property
    def running(self) -> Job | None:
        return self.job if self.job and self.job.phase not in ENDS else None

    def locate(self, graph: Graph, now: float) -> Location:
        return locate(graph, self._live_state(now), self._floors)

    def send(self, planner: Planner, plan: Plan, pause: float | None, now: float) -> None:
        state = self._live_state(now)
        if why := self._hindrance(state):
            raise VehicleError(why)
        self.job, self._cancellation = Job(planner, plan, state, self._floors, self._timing, pause), None

    def cancel(self, now: float) -> None:
        if self.running:
            self.running.cancel(now)
        elif (state := self.contact.live_state(now)) and state.busy:
            self._cancellation = Cancellation(state.order_id, self._timing, now)

    def advance(self, now: float) -> list[Command]:
        """Returns the commands that are due. Call it after every event or call, and as time passes."""
        commands = self.job.advance(self.contact, now) if self.job else []
        if cancellation := self._cancellation:
            commands += cancellation.advance(self.contact, now)
            if cancellation.done or cancellation.ignored or self.contact.is_lost(now):
                self._cancellation = None
        urgent = self._cancellation or (self.running and self.running.phase != "halted")
        return commands + self.contact.request_state(now, urgent=bool(urgent))

    def status(self, now: float) -> Status:
        live, last, position = self.contact.live_state(now), self.contact.state, self.contact.position
        return Status(
            online=live is not None,
            hindrance=self._hindrance(live) if live else str(self.contact.offline_error()),
            hold=live.hold if live else "",
            busy=bool(live and live.busy),
            driving=bool(live and live.driving),
            position=position if position and position.position_initialized else None,
            last_node=last.last_node_id if last else "",
            errors=tuple(map(str, last.errors)) if last else (),
            job=_progress(self.job) if self.job else None,
        )

    def _live_state(self, now: float) -> State:
        if state := self.contact.live_state(now):
            return state
        raise self.contact.offline_error()

    def _hindrance(self, state: State) -> str:
        return "the vehicle is busy with the last job" if self.running else hindrance(state)


def _progress(job: Job) -> Progress:
    order = job.order
    return Progress(
        phase=job.phase,
        order_id=order.id,
        route=tuple(node.id for node in order.nodes[order.lead_in :]),
        reached=max(job.reached - order.lead_in, -1),
        stops=tuple(job.stops_left),
        visited=tuple(job.visited),
        blocked=tuple(job.blocked),
        reason=str(job.error or ""),
    )
