"""Who is drawn for a round, and how many updates it needs. These functions change nothing.

A finite run draws a uniform sample of the robots that are present. A continuous run first goes through its
schedule, as a finite one does. After that it has rounds only on demand: a robot that is new, or whose data
has changed, is due a few turns. Other robots fill the cohort, or the model would drift towards one site.
When no round can be had, each robot whose model is out of date takes its *own turn*, which uploads nothing,
like the last turn of a finite run.
"""

import math
from collections.abc import Collection, Container, Iterable, Mapping

from coordinator.records import BUSY, Client, Progress, Schedule, Verdict
from shared.seeds import stable_hash
from shared.settings.schema import Settings

TURNS_FOR_NEW_DATA = 3


def draw(settings: Settings, round: int, names: Iterable[str]) -> tuple[str, ...]:
    """Returns a uniform sample, sorted by name. One robot's absence changes at most one other's place."""
    return tuple(sorted(_shuffled(settings, round, names)[: settings.federation.per_round]))


def draw_on_demand(progress: Progress, clients: Iterable[Client], late: Collection[str]) -> tuple[str, ...]:
    """Returns a continuous run's next cohort, which is empty if no round is wanted.

    `late` names the robots whose late updates are waiting for a round. They are always in it.
    """
    free = {c.name: c for c in clients if c.activity not in BUSY and c.name not in late}
    if not is_on_schedule(progress):
        if not late and not any(client.turns_due for client in free.values()):
            return ()
        # Two slow robots would otherwise start rounds for each other without end.
        free = {name: client for name, client in free.items() if client.turns_due or not client.was_late}
    # Slow robots go next, as they are seldom free, and the model would learn mostly from the quick ones.
    names = _shuffled(progress.settings, progress.current_round, free)
    names.sort(key=lambda name: (not free[name].turns_due, not free[name].was_late))
    return tuple(sorted([*late, *names[: max(0, progress.settings.federation.per_round - len(late))]]))


def redraw(
    progress: Progress, present: Iterable[str], verdicts: Mapping[str, Verdict], stragglers: Container[str]
) -> frozenset[str]:
    """Returns a new cohort for a round that has missed its quorum.

    It keeps the robots that delivered. It then prefers new ones, then stragglers, then those it refused.
    """
    delivered = [name for name, verdict in verdicts.items() if verdict.offer]
    others = _shuffled(progress.settings, progress.current_round, set(present).difference(delivered))
    others.sort(key=lambda name: (name in verdicts, name in stragglers))
    return frozenset([*delivered, *others][: max(len(delivered), progress.settings.federation.per_round)])


def quorum(settings: Settings, cohort_size: int) -> int:
    """Returns the fewest updates with which a round may close."""
    least = settings.privacy.min_senders if settings.privacy.keyholders else 1
    return max(least, math.ceil(settings.federation.quorum * cohort_size - 1e-9))  # 0.7 of 10 must be 7.


def is_on_schedule(progress: Progress) -> bool:
    federation = progress.settings.federation
    return progress.closed - federation.schedule_start < federation.rounds


def needs_own_turn(client: Client, progress: Progress) -> bool:
    """Returns whether a robot's model is out of date, in a continuous run.

    A robot that took no part catches up only once in a schedule's length, so that a large fleet stays idle.
    """
    is_far_behind = progress.current_round - client.own_round >= progress.settings.federation.rounds
    has_model = progress.settings.federation.continuous and progress.closed > 0
    return has_model and bool(client.revision) and (not client.own_round or is_far_behind)


def next_schedule(progress: Progress, clients: Iterable[Client], lost_share: float = 0.0) -> Schedule:
    """Returns the schedule that follows the open round, which lost `lost_share` of its step to lateness.

    The schedule makes up for that loss. It also goes back by the share of the fleet's data that is new, or
    sites that join late would be learnt at the last, lowest rates. Small losses and additions add up.
    """
    federation, closed, known = progress.settings.federation, progress.closed + 1, progress.scheduled_episodes
    lost_rounds, lost_share = divmod(progress.lost_share + lost_share, 1)
    start = federation.schedule_start + int(lost_rounds)
    if not federation.continuous:
        return Schedule(start, known, lost_share)
    total, behind = sum(client.episodes for client in clients), min(closed - start, federation.rounds)
    if known and (back := round(behind * (1 - known / total))):
        return Schedule(closed - behind + back, total, lost_share)
    return Schedule(start, known or total, lost_share)


def _shuffled(settings: Settings, round: int, names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (stable_hash("cohort", settings.seed, round, name), name))
