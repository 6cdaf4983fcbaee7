"""How a run and each of its robots are doing, in an operator's terms."""

import time
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from coordinator.aggregation.concerns import RECENT_ROUNDS, concerns
from coordinator.records import BUSY, Client, Heartbeat, Progress, Verdict
from coordinator.rounds.cohort import is_on_schedule, needs_own_turn
from coordinator.store.database import open_database
from coordinator.store.run_store import Models
from shared.privacy.accounting import epsilon_after
from shared.protocol.messages import Fault
from shared.storage import is_locked
from shared.times import local_time

SERVED_WITHIN_SECONDS = 15.0
_ABSENCES = {
    "reconnecting": "its connection has just been lost",
    "lost": "its connection is lost",
    "left": "it has left",
    "finished": "it left after its last turn",
    "revoked": "its access was revoked",
    "unavailable": "it may not train now",
    "incompatible": "it speaks another protocol",
}


class ClientStatus(Struct, frozen=True, kw_only=True):
    name: str
    activity: str
    in_cohort: bool
    included: int  # rounds
    bytes_up: int
    bytes_down: int
    seen_at: float  # seconds since 1970
    reason: str  # why it is not contributing; empty if it is
    concern: str  # how its updates often stand out; empty if they do not
    epsilon: float | None  # that its included updates have cost; none without differential privacy
    sr: float | None  # of its bundle at its own site, if it shares that
    held_out: int  # the demonstrations behind `sr`
    bundle_at: float | None  # when its bundle's model was exported, in seconds since 1970
    faults: list[Fault]  # what it reports to be wrong


class Status(Struct, frozen=True, kw_only=True):
    state: str  # "waiting", "running", "idle", "paused" or "done"
    reason: str  # why no round is closing; empty if they are
    round: int  # rounds closed
    rounds: int | None  # None in a continuous run
    checkpoints: list[int]  # the rounds that it can be rolled back to
    model_sha256: str
    run: str
    serving: bool
    bytes_up: int
    bytes_down: int
    epsilon: float | None  # the largest of any robot
    sr: float | None  # over all held-out demonstrations of the robots that share theirs
    clients: list[ClientStatus]


def read_status(folder: Path) -> Status:
    with open_database(folder) as database, database.snapshot():
        progress, verdicts, clients = database.progress(), database.verdicts(), database.clients()
        heartbeat, stall, recent = database.heartbeat(), database.stall(), database.rounds(RECENT_ROUNDS)
    named = concerns(recent)
    is_stuck = heartbeat is not None and time.monotonic() - heartbeat.at > SERVED_WITHIN_SECONDS
    serving, federation = is_locked(folder) and not is_stuck, progress.settings.federation
    state, reason = progress.state, _outage(serving, heartbeat)
    if state == "running":
        is_idle = not reason and _is_idle(progress, verdicts, clients)
        reason = "" if is_idle else reason or stall or _obstacle(progress, verdicts, clients)
        state = "idle" if is_idle else "waiting" if reason else "running"
    elif not serving:
        reason = ""
    cohort = frozenset(() if progress.is_done else progress.cohort)
    noise = progress.settings.privacy.noise
    epsilons = {turns: epsilon_after(noise, turns) for turns in {0, *(client.included for client in clients)}}
    return Status(
        state=state,
        reason=reason,
        round=progress.closed,
        rounds=None if federation.continuous else federation.rounds,
        checkpoints=Models(folder).checkpoints(progress.closed),
        model_sha256=progress.model.sha256,
        run=progress.run,
        serving=serving,
        bytes_up=sum(client.bytes_up for client in clients),
        bytes_down=sum(client.bytes_down for client in clients),
        epsilon=epsilons[max(epsilons)],
        sr=_success_rate(client for client in clients if client.activity != "revoked"),
        clients=[
            _describe(c, c.name in cohort, progress.is_done, named.get(c.name, ""), epsilons[c.included])
            for c in clients
        ],
    )


def _outage(serving: bool, heartbeat: Heartbeat | None) -> str:
    if not serving:
        return "no coordinator is serving the run"
    if heartbeat and heartbeat.broker_lost_at:
        return f"the coordinator has not reached its broker since {local_time(heartbeat.broker_lost_at)}"
    return ""


def _is_idle(progress: Progress, verdicts: dict[str, Verdict], clients: list[Client]) -> bool:
    """Returns whether a continuous run has no work. One robot at least must be there to say so."""
    if not progress.settings.federation.continuous or progress.cohort or is_on_schedule(progress):
        return False
    there = [client for client in clients if client.activity in ("idle", "unavailable", "fetching", *BUSY)]
    has_work = (
        client.turns_due
        or client.activity in ("fetching", *BUSY)
        or (client.activity == "idle" and (not client.revision or needs_own_turn(client, progress)))
        for client in there
    )
    return bool(there) and not any(has_work) and not any(verdict.offer for verdict in verdicts.values())


def _obstacle(progress: Progress, verdicts: dict[str, Verdict], clients: list[Client]) -> str:
    """Returns why no round can open or close, or nothing if one can."""
    present = [client for client in clients if client.activity not in _ABSENCES]
    needed = progress.settings.federation.min_clients
    too_few = f"{len(present)} of the {needed} clients needed are present" if len(present) < needed else ""
    if progress.lacks_quorum:
        delivered = sum(verdict.offer is not None for verdict in verdicts.values())
        share = f"{delivered} of {len(progress.cohort)}"
        lack = f"round {progress.current_round} has no quorum: {share} delivered"
        return f"{lack}, and {too_few}" if too_few else lack
    if progress.cohort:
        return ""
    gone = _ABSENCES.keys() - {"unavailable"}
    with_new_data = {client.activity for client in clients if client.turns_due} - gone
    is_held_up = with_new_data == {"unavailable"} and not is_on_schedule(progress)
    return too_few or ("the robots that have something new may not train now" if is_held_up else "")


def _success_rate(clients: Iterable[Client]) -> float | None:
    scores = [(client.successes, client.held_out) for client in clients if client.held_out]
    return 100 * sum(won for won, _ in scores) / sum(tried for _, tried in scores) if scores else None


def _describe(
    client: Client, in_cohort: bool, is_done: bool, concern: str, epsilon: float | None
) -> ClientStatus:
    absence = "" if is_done and client.activity == "finished" else _ABSENCES.get(client.activity, "")
    return ClientStatus(
        name=client.name,
        activity=client.activity,
        in_cohort=in_cohort,
        included=client.included,
        bytes_up=client.bytes_up,
        bytes_down=client.bytes_down,
        seen_at=client.seen_at,
        reason=absence if client.activity == "revoked" else client.reason or absence,
        concern=concern,
        epsilon=epsilon,
        sr=_success_rate([client]),
        held_out=client.held_out,
        bundle_at=client.bundle_at,
        faults=sorted(client.faults),
    )
