"""The jobs of a site, each of which waits for a named vehicle or for the nearest free one.

    unconfirmed <-> queued -> driving <-> waiting
    and from any of these to arrived, cancelled or failed

A job is planned when it is given, and again from where its vehicle stands when that takes it. From then on
`job` has its transitions. If that vehicle cannot begin it, it is queued again for any other that may do it.
Every change is stored before anything is sent because of it.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace as replace_in_plan
from typing import Any

from msgspec.structs import replace
from typing_extensions import Self

from edge_client.runtime.answers import Plan
from edge_client.vehicles.control import MasterControl
from edge_client.vehicles.course import Halt
from edge_client.vehicles.location import Location, NoWayError, locate
from edge_client.vehicles.master import Master
from edge_client.vehicles.messages import VehicleError
from edge_client.vehicles.progress import PAUSE_SECONDS, Progress
from edge_client.vehicles.routes import Planner, metres_to_first_stop, plan_from, plan_to
from edge_client.vehicles.store import Event, JobRecord, JobRequest, JobState, JobStore
from shared.errors import EdgenaviError, InputError, did_you_mean
from shared.site.model import Site

MOST_OPEN_JOBS = 1000
LARGEST_ID = 2**63 - 1

_TICK_SECONDS = 0.1
_HEARTBEAT_SECONDS = 60.0
_UNATTENDED = "nobody was running the jobs for a long time, so it waits for someone to let it go on"

_log = logging.getLogger(__name__)


class UnknownJobError(InputError):
    """There is no job with that id."""


class JobQueue:
    """A context manager that gives jobs to the vehicles of `control`. Any thread may call it.

    It is made before `control` is entered, so that each vehicle has its job again before it is heard.
    `planner` raises while the site cannot be read, and `last_planner` then gives the last one that could.
    """

    def __init__(
        self,
        control: MasterControl,
        store: JobStore,
        planner: Callable[[], Planner],
        site_name: str | None,
        last_planner: Callable[[], Planner | None] = lambda: None,
    ) -> None:
        self.control, self._store, self._planner, self._last_planner = control, store, planner, last_planner
        self._open = {record.id: record for record in store.open_jobs()}  # the oldest first
        self._running: dict[str, int] = {}  # each vehicle's job
        self._refusals: dict[int, tuple[object, str]] = {}  # when and why no free vehicle could take a job
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="jobs", daemon=True)
        if other := next((each.site for each in self._open.values() if each.site != site_name), None):
            raise InputError(f"{store.path}: has unfinished jobs of another site, {other}")
        control.save = self._save_progress
        self._pick_up()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    def get(self, job_id: int) -> JobRecord:
        with self.control.reading() as now:
            if job_id in self._open:
                return self._explained(self._open[job_id], now)
        if job_id > LARGEST_ID or (record := self._store.get(job_id)) is None:
            raise UnknownJobError(f"there is no job {job_id}")
        return record

    def listed(self, limit: int, before: int = LARGEST_ID) -> list[JobRecord]:
        """Returns all open jobs and the last `limit` others, the newest first, with ids below `before`."""
        with self.control.reading() as now:
            records = {n: self._explained(each, now) for n, each in self._open.items() if n < before}
        records |= {each.id: each for each in self._store.history(limit, before)}
        return [records[number] for number in sorted(records, reverse=True)]

    def job_of(self, vehicle: str) -> int | None:
        return self._running.get(vehicle)

    def master(self, vehicle: str) -> Master:
        if vehicle not in self.control.masters:
            raise InputError(
                f"no vehicle is called {vehicle[:80]!r}; {did_you_mean(vehicle, self.control.masters)}"
            )
        return self.control.masters[vehicle]

    def preview(self, instruction: str, vehicle: str | None) -> tuple[Plan, str]:
        """Returns the plan that a job would now be expected to have, and the vehicle that it starts from."""
        planner = self._planner_for(instruction)
        starts = self._expected_starts(planner.site, vehicle)
        plans = {name: plan_from(planner, instruction, start) for name, start in starts.items()}
        nearest = _nearest(planner, plans, starts)
        return plans[nearest], nearest

    def submit(self, request: JobRequest) -> tuple[JobRecord, bool]:
        """Returns the request's job, and whether that is new. A key that is known gives its job again."""
        if known := self._repeated(request):
            return known, False
        plan, is_guess = self._first_plan(request)
        state, reason = _first_state(plan, request, is_guess)
        site, created = self.control.site().name, time.time()
        draft = JobRecord(0, site, request, created, "unconfirmed", plan, is_confirmed=bool(request.stops))
        with self.control.transition() as now:
            if known := self._repeated(request):
                return known, False
            if plan.intent == "stop" and plan.sure:
                state, reason = "cancelled", self._stop(request.vehicle, now)
            elif len(self._open) >= MOST_OPEN_JOBS:
                raise VehicleError(f"{MOST_OPEN_JOBS} jobs are unfinished, which is the limit")
            record = self._store.add(_changed(draft, reason or "it was queued", state=state, reason=reason))
            self._keep(record)
        return self.get(record.id), True

    def confirm(self, job_id: int, stops: Sequence[str] | None = None, reading: int = 0) -> JobRecord:
        """Queues an unconfirmed job, for these stops or else for its plan or an alternative to that.

        Confirming the same again does nothing.
        """
        record = self.get(job_id)
        if record.state != "unconfirmed":
            if not (list(stops) == record.plan.stops if stops else reading == record.reading):
                raise VehicleError(f"job {job_id} needs no confirmation: it is {record.state}")
            return record
        readings = [record.plan.stops, *(each.stops for each in record.plan.alternatives)]
        if reading >= len(readings):
            raise InputError(f"job {job_id} has readings 0 to {len(readings) - 1}")
        if not (stops or readings[reading] or record.plan.intent == "stop"):
            raise InputError(
                f"reading {reading} of job {job_id} leads nowhere: choose another, or give stops"
            )
        meant, number = list(stops or readings[reading]), None if stops else reading
        plan = self._as_meant(record.request, record.plan, meant)
        with self.control.transition() as now:
            if job_id in self._open and self._open[job_id].state == "unconfirmed":
                stopped = self._stop(record.request.vehicle, now) if plan.intent == "stop" else ""
                changes = {"plan": plan, "is_confirmed": bool(meant), "reading": number, "reason": stopped}
                self._put(
                    record, "someone confirmed it", state="cancelled" if stopped else "queued", **changes
                )
        return self.get(job_id)

    def resume(self, job_id: int) -> JobRecord:
        """Lets a waiting job go on. It raises unless the vehicle answers, and can leave at once."""
        with self.control.transition() as now:
            record = self.get(job_id)
            if not (record.state == "waiting" and (master := self._master_of(record)) and master.job):
                raise VehicleError(f"job {job_id} is not waiting for anyone: it is {record.state}")
            job, waiting = master.job, master.job.progress
            job.resume(now)
        name, seconds = master.contact.vehicle.name, 2 * self.control.timing.answer
        status = self.control.wait(name, lambda _: not job.progress.has_go_ahead, seconds)
        if replace(job.progress, notes=waiting.notes) == waiting:
            raise VehicleError(f"it cannot go on now: {status.hold or 'the vehicle does not answer'}")
        return self.get(job_id)

    def cancel(self, job_id: int) -> JobRecord:
        """Cancels a job. One that has ended stays as it is."""
        with self.control.transition() as now:
            record = self.get(job_id)
            if master := self._master_of(record):
                master.cancel(now)
            elif record.is_open:
                reason = f"no cancel was sent, since {record.vehicle} is not served" if record.vehicle else ""
                self._put(
                    record, reason or "it was cancelled", state="cancelled", reason=reason, progress=None
                )
        return self.get(job_id)

    def _repeated(self, request: JobRequest) -> JobRecord | None:
        if request.key is None or (known := self._store.with_key(request.key)) is None:
            return None
        if known.request != request:
            raise VehicleError(
                f"the key {request.key!r} belongs to job {known.id}, which asks for something else"
            )
        return self.get(known.id)

    def _planner_for(self, instruction: str) -> Planner:
        """Returns the planner. While the site cannot be read, words that ask to stop get the last one."""
        try:
            return self._planner()
        except (EdgenaviError, OSError):
            last = self._last_planner()
            if last is None or _plan_from_anywhere(last, instruction).intent != "stop":
                raise
            return last

    def _first_plan(self, request: JobRequest) -> tuple[Plan, bool]:
        """Returns a new job's plan, and whether its start is a mere guess."""
        text, is_guess = request.instruction, False
        try:
            plan, _ = self.preview(text, request.vehicle)
        except VehicleError:
            plan, is_guess = _plan_from_anywhere(self._planner_for(text), text), True
        return self._as_meant(request, plan, list(request.stops)) if request.stops else plan, is_guess

    def _as_meant(self, request: JobRequest, plan: Plan, stops: list[str]) -> Plan:
        planner, start = self._planner_for(request.instruction), plan.route[0]
        for stop in stops:
            planner.site.waypoint(stop)
        if stops == plan.stops:
            return plan
        actions = plan.actions if len(plan.actions) == len(stops) else ["visit"] * len(stops)
        meant = replace_in_plan(
            plan,
            intent="go",
            route=[start],
            poses=plan.poses[:1],
            stops=stops,
            actions=actions,
            alternatives=[],
        )
        with suppress(NoWayError, InputError):  # It may be reached from where its vehicle will stand.
            return plan_to(planner, request.instruction, Location.at(start), meant)
        return meant

    def _expected_starts(self, site: Site, vehicle: str | None) -> dict[str, Location]:
        """Returns where the free vehicles stand or, if none is free, where the others will be."""
        masters = {vehicle: self.master(vehicle)} if vehicle else self.control.masters
        free: dict[str, Location] = {}
        others: dict[str, Location] = {}
        problems = []
        with self.control.reading() as now:
            for name, master in masters.items():
                goal = master.running.progress.stops[-1:] if master.running else ()
                try:
                    if goal and goal[0] in site.waypoints:
                        others[name] = Location.at(goal[0])
                    elif state := master.contact.state:
                        (others if master.status(now).hindrance else free)[name] = locate(
                            site, state, master.floors
                        )
                    else:
                        raise master.contact.offline_error()
                except EdgenaviError as error:
                    problems.append(f"{name}: {error}")
        if not (free or others):
            raise VehicleError(f"it is not known where a vehicle would start; {'; '.join(problems[:3])}")
        return free or others

    def _stop(self, vehicle: str | None, now: float) -> str:
        """Stops one vehicle or all, holds the jobs that would start them again, and says what was done."""
        cancelled = [str(job) for name, job in self._running.items() if vehicle in (None, name)]
        for name, master in self.control.masters.items():
            if vehicle in (None, name) and master.status(now).busy:
                master.cancel(now)
        reason = "someone said to stop, so it waits to be confirmed again"
        for record in self._queued():
            if vehicle is None or record.request.vehicle in (None, vehicle):
                self._put(record, reason, state="unconfirmed", reason=reason)
        effect = f"which cancels job {', '.join(cancelled)}" if cancelled else "and no job was running"
        return f"it asks to stop, {effect}"

    def _queued(self) -> list[JobRecord]:
        return [record for record in self._open.values() if record.state == "queued"]

    def _master_of(self, record: JobRecord) -> Master | None:
        is_running = record.vehicle is not None and self._running.get(record.vehicle) == record.id
        return self.control.masters[record.vehicle or ""] if is_running else None

    def _explained(self, record: JobRecord, now: float) -> JobRecord:
        """Returns an open job with the reason why it is not moving at this moment, if it is not."""
        masters, progress = self.control.masters, record.progress
        vehicle = record.vehicle or record.request.vehicle
        if vehicle and vehicle not in masters:
            return replace(record, reason=f"the vehicle {vehicle} is not among those that are served now")
        if record.state == "queued":
            statuses = {name: masters[name].status(now) for name in _may_take(record, masters)}
            hindrances = [f"{name}: {each.hindrance}" for name, each in statuses.items() if each.hindrance]
            waits = f"it waits for a vehicle; {'; '.join(hindrances[:3])}" if hindrances else ""
            return replace(record, reason=self._refusals.get(record.id, (None, waits))[1])
        if vehicle and progress and not progress.ended:
            status = masters[vehicle].status(now)
            is_unsent = progress.phase == "cancelling" and not status.online
            causes = record.reason, status.hold, "the cancel is sent once the vehicle is heard" * is_unsent
            return replace(record, reason="; ".join(filter(None, causes)))
        return record

    def _put(self, record: JobRecord, event: str, **changes: Any) -> None:
        self._store.put(changed := _changed(self._open[record.id], event, **changes))
        self._keep(changed)

    def _keep(self, record: JobRecord) -> None:
        self._refusals.pop(record.id, None)
        self._open[record.id] = record
        if not record.is_open:
            del self._open[record.id]
        if not (record.is_open and record.vehicle):
            self._running = {name: job for name, job in self._running.items() if job != record.id}

    def _save_progress(self, master: Master) -> None:
        job_id = self._running.get(name := master.contact.vehicle.name)
        if job_id is None or master.job is None or master.job.progress is self._open[job_id].progress:
            return
        record, progress = self._open[job_id], master.job.progress
        notes = progress.notes[len(record.progress.notes) if record.progress else 0 :]
        events = (*record.events, *(Event(time.time(), note) for note in notes))
        again = replace(record, failed_vehicles=(*record.failed_vehicles, name))
        if progress.failed_to_begin and _may_take(again, self.control.masters):
            changes = {"vehicle": None, "progress": None, "failed_vehicles": again.failed_vehicles}
            note = f"{name} could not begin it, so it waits for another vehicle"
            self._put(record, note, state="queued", reason="", events=events, **changes)
        else:
            self._put(record, "", progress=progress, events=events, **_state_and_reason(progress))

    def _pick_up(self) -> None:
        """Gives each vehicle the job that it had. After a long break, nothing starts until someone asks."""
        is_stale = time.time() - (self._store.heartbeat() or time.time()) > self.control.timing.patience
        for record in list(self._open.values()):
            if is_stale and record.state == "queued":
                self._put(record, _UNATTENDED, state="unconfirmed", reason=_UNATTENDED)
            elif record.progress and record.vehicle in self.control.masters:
                progress = _held(record.progress) if is_stale else record.progress
                self._put(
                    record,
                    "it was picked up after a restart",
                    progress=progress,
                    **_state_and_reason(progress),
                )
                self.control.masters[record.vehicle].take_up(progress, self.control.site(), time.monotonic())
                self._running[record.vehicle] = record.id
        self._store.put_heartbeat(time.time())

    def _run(self) -> None:
        with suppress(EdgenaviError, OSError):  # From now on "stop" is understood, even if a file breaks.
            self.control.site()
            self._planner()
        beat_at, last_error = time.monotonic(), ""
        while not self._closing.wait(_TICK_SECONDS):
            try:
                self._dispatch()
                if time.monotonic() - beat_at > _HEARTBEAT_SECONDS:
                    self._store.put_heartbeat(time.time())
                    beat_at = time.monotonic()
            except Exception as error:  # The site's files may be mended, or the disk cleared.
                if repr(error) != last_error:
                    _log.error(
                        "no job can be started: %s", error, exc_info=not isinstance(error, EdgenaviError)
                    )
                last_error = repr(error)

    def _dispatch(self) -> None:
        """Gives the oldest jobs to free vehicles. It plans without the lock, so that no cancel waits."""
        with self.control.reading() as now:
            queued = self._queued()
            free = [n for n, master in self.control.masters.items() if not master.status(now).hindrance]
        starts: dict[str, Location | str] = {}
        for record in queued:
            names = _may_take(record, free)
            starts |= {name: self._start_of(name) for name in names if name not in starts}
            if not names:
                self._refusals.pop(record.id, None)
            elif taker := self._offer(record, {name: starts[name] for name in names}):
                free.remove(taker)

    def _start_of(self, name: str) -> Location | str:
        """Returns where a vehicle stands, or why that is not known."""
        with self.control.reading() as now:
            try:
                return self.control.masters[name].locate(self.control.site(), now)
            except EdgenaviError as error:
                return str(error)

    def _offer(self, record: JobRecord, starts: Mapping[str, Location | str]) -> str | None:
        """Starts the job with the nearest of these vehicles that can do it, and returns that one."""
        located = {name: start for name, start in starts.items() if isinstance(start, Location)}
        problems = {name: start for name, start in starts.items() if isinstance(start, str)}
        situation: object = None
        plans: dict[str, Plan] = {}
        try:
            planner = self._planner()
            situation = planner, planner.site, problems.copy(), {n: {*s.entries} for n, s in located.items()}
            if self._refusals.get(record.id, (None, ""))[0] == situation:
                return None
            for name, start in located.items():
                try:
                    plans[name] = self._plan_for(record, planner, name, start)
                except VehicleError as error:
                    problems[name] = str(error)
        except InputError as error:
            problems = dict.fromkeys(starts, str(error))
        if plans:
            nearest = _nearest(planner, plans, located)
            return self._start(record, nearest, plans[nearest])
        with self.control.reading():
            if self._open.get(record.id) is record:
                causes = [f"{name}: {why}" for name, why in problems.items()]
                self._refusals[record.id] = situation, "; ".join(causes[:3])
        return None

    def _plan_for(self, record: JobRecord, planner: Planner, vehicle: str, start: Location) -> Plan:
        text = record.request.instruction
        plan = (
            plan_to(planner, text, start, record.plan)
            if record.is_confirmed
            else plan_from(planner, text, start)
        )
        if _is_cut_off(plan):
            raise NoWayError(plan.reason)
        with self.control.reading() as now:
            self.control.masters[vehicle].check(self.control.site(), plan, now)
        return plan

    def _start(self, record: JobRecord, vehicle: str, plan: Plan) -> str | None:
        """Starts a job unless it has changed meanwhile. Its plan from here may be one that cannot be sent."""
        state, reason = ("queued", "") if record.is_confirmed else _first_state(plan, record.request, False)
        with suppress(VehicleError), self.control.transition() as now:
            if self._open.get(record.id) is not record or vehicle in self._running:
                return None
            if state != "queued":
                self._put(record, reason, state=state, reason=reason, plan=plan)
                return None
            master, pause = self.control.masters[vehicle], None if record.request.wait else PAUSE_SECONDS
            progress = master.prepare(self.control.site(), plan, pause, now)
            self._put(
                record, f"{vehicle} took it", state="driving", vehicle=vehicle, plan=plan, progress=progress
            )
            master.take_up(progress, self.control.site(), now)
            self._running[vehicle] = record.id
        return vehicle


def _changed(record: JobRecord, event: str, **changes: Any) -> JobRecord:
    record, now = replace(record, **changes), time.time()
    has_ended = record.state in ("arrived", "cancelled", "failed")
    events = (*record.events, Event(now, event)) if event else record.events
    return replace(record, events=events, ended=(record.ended or now) if has_ended else None)


def _may_take(record: JobRecord, vehicles: Iterable[str]) -> list[str]:
    return [v for v in vehicles if record.request.vehicle in (None, v) and v not in record.failed_vehicles]


def _first_state(plan: Plan, request: JobRequest, is_guess: bool) -> tuple[JobState, str]:
    """Returns the state that a plan calls for, with its reason."""
    if request.stops or (plan.stops and plan.sure) or (is_guess and _is_cut_off(plan)):
        return "queued", ""
    if plan.intent == "stop" or plan.stops or any(each.stops for each in plan.alternatives):
        return "unconfirmed", f"the plan is unsure: {plan.reason}"
    return "failed", f"nothing was sent: {plan.reason or 'the instruction asks for no movement'}"


def _plan_from_anywhere(planner: Planner, instruction: str) -> Plan:
    return planner.plan(instruction, planner.site.graph.viewpoints[0])


def _is_cut_off(plan: Plan) -> bool:
    return plan.intent == "go" and not plan.stops and not plan.confidence


def _nearest(planner: Planner, plans: Mapping[str, Plan], starts: Mapping[str, Location]) -> str:
    """Returns the vehicle with the shortest way to its first stop. One with a sure plan comes first."""

    def rank(name: str) -> tuple[bool, bool, float]:
        plan = plans[name]
        return not plan.stops, not plan.sure, metres_to_first_stop(planner.site, starts[name], plan)

    return min(plans, key=rank)


def _state_and_reason(progress: Progress) -> dict[str, str]:
    if progress.phase == "halted" and progress.halt:
        return {"state": "waiting", "reason": progress.halt.reason}
    return {"state": progress.phase if progress.ended else "driving", "reason": progress.reason}


def _held(progress: Progress) -> Progress:
    """Returns a job that sends no order until a person lets it go on."""
    if progress.phase in ("cancelling", "failed") or progress.waits_for_person:
        return progress
    phase = "halted" if progress.phase == "starting" else progress.phase
    return replace(progress, phase=phase, pause=None, halt=Halt("stop", _UNATTENDED))
