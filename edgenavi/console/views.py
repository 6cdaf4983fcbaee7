"""Jobs and vehicles as the API shows them. The descriptions go into `openapi.json`."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from edge_client.runtime.answers import Plan
from edge_client.vehicles.course import HaltKind
from edge_client.vehicles.location import floors_under
from edge_client.vehicles.master import Status
from edge_client.vehicles.queue import JobQueue
from edge_client.vehicles.store import Event, JobRecord, JobState
from shared.errors import EdgenaviError
from shared.site.model import Site


def said(description: str) -> Meta:
    return Meta(description=description)


@dataclass(frozen=True, slots=True)
class PlanAnswer(Plan):
    """A plan, with the vehicle from whose place it starts."""

    vehicle: str | None = None


class RoutePoint(Struct):
    id: Annotated[str | None, said("The waypoint, or null for the point in a lane where the vehicle stood.")]
    x: float
    y: float
    floor: str


class Job(Struct):
    id: int
    state: JobState
    reason: Annotated[str, said("Why it is not moving, or has failed. It is empty while all is well.")]
    instruction: str
    key: str | None
    vehicle: Annotated[str | None, said("The one that has it or was named for it, as MANUFACTURER/SERIAL.")]
    wait: bool
    plan: Annotated[Plan, said("As it was made when a vehicle took the job, or else when the job was given.")]
    created: Annotated[float, said("Seconds since 1970.")]
    ended: float | None
    cancelling: Annotated[bool, said("Whether a cancel has yet to be confirmed by the vehicle.")]
    waits_for: HaltKind | None
    can_resume: Annotated[bool, said("Whether it waits for a person.")]
    route: Annotated[list[RoutePoint], said("The latest order as it was sent, and then the rest as planned.")]
    sent: Annotated[int, said("How many points of the route were sent.")]
    reached: Annotated[int, said("The index in the route of the last point passed, or -1.")]
    stops: Annotated[list[str], said("The stops that are left, the goal last.")]
    visited: list[str]
    detour: Annotated[str, said("Why the route differs from the plan's, if it does.")]
    warnings: list[str]
    events: list[Event]
    order_id: str | None


class Pose(Struct):
    x: float
    y: float
    theta: Annotated[float, said("Radians anticlockwise from +x.")]
    floor: str | None


class Vehicle(Struct):
    name: Annotated[str, said("MANUFACTURER/SERIAL.")]
    state: Literal["offline", "held", "busy", "free"]
    online: bool
    reason: Annotated[str, said("Why it cannot start a job, or go on with its own.")]
    driving: bool
    position: Annotated[Pose | None, said("The last one reported, or else that of its last node.")]
    waypoint: Annotated[str | None, said("The nearest one.")]
    battery: Annotated[float | None, said("Percent.")]
    errors: list[str]
    job: int | None


def show_job(record: JobRecord, site: Site | None) -> Job:
    request, progress = record.request, record.progress
    order = progress.order if progress else None
    sent = (
        [RoutePoint(node.waypoint or None, node.x, node.y, node.floor) for node in order.nodes]
        if order
        else []
    )
    unsent = progress.unsent_route() if progress else record.plan.route
    waypoints = site.waypoints if site and record.ended is None else {}
    planned = [
        RoutePoint(each, *waypoints[each].xy, waypoints[each].floor) for each in unsent if each in waypoints
    ]
    return Job(
        id=record.id,
        state=record.state,
        reason=record.reason,
        instruction=request.instruction,
        key=request.key,
        vehicle=record.vehicle or request.vehicle,
        wait=request.wait,
        plan=record.plan,
        created=record.created,
        ended=record.ended,
        cancelling=bool(progress and (progress.phase == "cancelling" or progress.owes_cancel)),
        waits_for=progress.halt.kind if progress and progress.halt and record.state == "waiting" else None,
        can_resume=bool(progress and progress.waits_for_person),
        route=sent + planned,
        sent=len(sent),
        reached=progress.reached if progress and order else -1,
        stops=list(progress.stops if progress else record.plan.stops),
        visited=list(progress.visited if progress else ()),
        detour=progress.detour if progress else "",
        warnings=list(progress.warnings if progress else ()),
        events=list(record.events),
        order_id=order.id if order else None,
    )


def show_vehicle(jobs: JobQueue, name: str, site: Site | None) -> Vehicle:
    master = jobs.master(name)
    with jobs.control.reading() as now:
        status, job = master.status(now), jobs.job_of(name)
    position = status.position
    pose, waypoint = Pose(position.x, position.y, position.theta, None) if position else None, None
    if site and position:
        with suppress(EdgenaviError):
            floors, graph = floors_under(site, position, status.last_node, master.floors), site.graph
            metres = np.linalg.norm(graph.positions[:, :2] - (position.x, position.y), axis=1)
            nearest = np.where([floor in floors for floor in graph.floors], metres, np.inf).argmin()
            pose = Pose(position.x, position.y, position.theta, graph.floors[nearest])
            waypoint = graph.viewpoints[nearest]
    elif site and (last := site.waypoints.get(status.last_node)):
        pose, waypoint = Pose(*last.xy, 0.0, last.floor), last.id
    return Vehicle(
        name=name,
        state=_vehicle_state(status),
        online=status.online,
        reason=status.hold if job else status.hindrance,
        driving=status.driving,
        position=pose,
        waypoint=waypoint,
        battery=status.battery,
        errors=list(status.errors),
        job=job,
    )


def _vehicle_state(status: Status) -> Literal["offline", "held", "busy", "free"]:
    if not status.online:
        return "offline"
    return "held" if status.hold else "busy" if status.hindrance else "free"
