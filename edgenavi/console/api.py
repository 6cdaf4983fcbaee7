"""The documented API for plans, jobs and vehicles, which the page and other software use alike."""

from contextlib import suppress
from dataclasses import fields
from typing import Annotated

from flask import Flask, request
from msgspec import Meta, Struct

from edge_client.vehicles.messages import VehicleError
from edge_client.vehicles.queue import LARGEST_ID, JobQueue
from edge_client.vehicles.store import JobRecord, JobRequest
from edgenavi.console.editing import Heading, Instruction
from edgenavi.console.openapi import Api, Created
from edgenavi.console.planning import Planning
from edgenavi.console.views import Job, PlanAnswer, Vehicle, said, show_job, show_vehicle
from shared.errors import EdgenaviError, InputError
from shared.site.model import Site

MAX_KEY_LENGTH = 200
MOST_LISTED = 1000

Stops = Annotated[tuple[str, ...], Meta(min_length=1, max_length=100)]
Key = Annotated[str, Meta(min_length=1, max_length=MAX_KEY_LENGTH)]


class _Body(Struct, forbid_unknown_fields=True):
    """A misspelt `vehicle` must not send whichever vehicle is nearest."""


class Question(_Body):
    instruction: Instruction
    start: Annotated[str | None, said("A waypoint's id. Without it, the plan starts at a vehicle.")] = None
    heading: Annotated[Heading, said("At `start`, in radians clockwise from +y.")] = 0.0
    vehicle: Annotated[str | None, said("MANUFACTURER/SERIAL. Without it, the nearest.")] = None


class NewJob(_Body):
    instruction: Instruction
    vehicle: Annotated[str | None, said("MANUFACTURER/SERIAL. Without it, the nearest free one.")] = None
    key: Annotated[Key | None, said("An idempotency key: a repeat with it gives the same job.")] = None
    wait: Annotated[bool, said("Whether to wait for `resume` at each stop before the goal.")] = False
    stops: Annotated[Stops | None, said("The stops that someone has seen and confirmed.")] = None


class Confirmation(_Body):
    reading: Annotated[int, Meta(ge=0), said("0 for the plan, and 1 or more for its alternatives.")] = 0
    stops: Annotated[Stops | None, said("The stops that were meant, in place of `reading`.")] = None


class Listing(Struct):
    limit: Annotated[int, Meta(ge=0, le=MOST_LISTED), said("The most ended jobs to list.")] = MOST_LISTED
    before: Annotated[int, Meta(ge=0, le=LARGEST_ID), said("List only jobs with a lower id.")] = LARGEST_ID


class Jobs(Struct):
    jobs: list[Job]


class Vehicles(Struct):
    vehicles: list[Vehicle]


def add_api(app: Flask, planning: Planning, jobs: JobQueue | None) -> None:
    api = Api(app, "/api/v1")

    def queue() -> JobQueue:
        if jobs is None:
            raise VehicleError("this console was started without vehicles")
        return jobs

    def site() -> Site | None:
        with suppress(EdgenaviError, OSError):  # Vehicles and jobs are shown even while there is no map.
            return queue().control.site()
        return None

    def shown(record: JobRecord) -> Job:
        return show_job(record, site())

    @api.route("POST", "plans", PlanAnswer)
    def make_plan(body: Question) -> PlanAnswer:
        """Plans an instruction, and moves nothing. A vehicle that has a job starts at that job's goal."""
        if body.start is not None and body.vehicle is not None:
            raise InputError("a plan has a `start` or a `vehicle`, not both")
        if body.start is not None:
            plan, vehicle = planning.policy().plan(body.instruction, body.start, body.heading), None
        elif jobs is None:
            raise InputError("a plan needs a `start`, since this console has no vehicles")
        else:
            plan, vehicle = jobs.preview(body.instruction, body.vehicle)
        return PlanAnswer(**{each.name: getattr(plan, each.name) for each in fields(plan)}, vehicle=vehicle)

    @api.route("POST", "jobs", Job, creates=True)
    def give_job(body: NewJob) -> Job | Created:
        """Queues a job. The header `Idempotency-Key` may stand for `key`. "Stop" cancels running jobs."""
        key = body.key or request.headers.get("Idempotency-Key") or None
        if key and len(key) > MAX_KEY_LENGTH:
            raise InputError(f"a key has at most {MAX_KEY_LENGTH} characters")
        record, is_new = queue().submit(
            JobRequest(body.instruction, body.vehicle, key, body.wait, body.stops)
        )
        return Created(shown(record)) if is_new else shown(record)

    @api.route("GET", "jobs", Jobs)
    def list_jobs(query: Listing) -> Jobs:
        """Lists all unfinished jobs and the latest others, the newest first."""
        now = site()
        return Jobs([show_job(each, now) for each in jobs.listed(query.limit, query.before)] if jobs else [])

    @api.route("GET", "jobs/<int:id>", Job)
    def get_job(id: int) -> Job:
        """Gives one job."""
        return shown(queue().get(id))

    @api.route("POST", "jobs/<int:id>/confirm", Job)
    def confirm_job(id: int, body: Confirmation) -> Job:
        """Queues an unconfirmed job, with the reading that was meant."""
        return shown(queue().confirm(id, body.stops, body.reading))

    @api.route("POST", "jobs/<int:id>/resume", Job)
    def resume_job(id: int) -> Job:
        """Lets a waiting job go on. It is refused unless the vehicle can leave at once."""
        return shown(queue().resume(id))

    @api.route("POST", "jobs/<int:id>/cancel", Job)
    def cancel_job(id: int) -> Job:
        """Cancels a job. `cancelling` is true until the vehicle has confirmed it. A repeat does no harm."""
        return shown(queue().cancel(id))

    @api.route("GET", "vehicles", Vehicles)
    def list_vehicles() -> Vehicles:
        """Lists each vehicle's state, position and job."""
        return Vehicles([show_vehicle(jobs, name, site()) for name in jobs.control.masters] if jobs else [])

    @api.route("POST", "vehicles/<manufacturer>/<serial>/cancel", Vehicle)
    def cancel_order(manufacturer: str, serial: str) -> Vehicle:
        """Cancels the vehicle's job, or else the order that another program has given it."""
        name = f"{manufacturer}/{serial}"
        with queue().control.transition() as now:
            queue().master(name).cancel(now)
        return show_vehicle(queue(), name, site())
