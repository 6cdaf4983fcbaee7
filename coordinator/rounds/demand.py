"""When a continuous run has a round, and with whom.

The run first goes through its schedule, as a finite one does. After that, a robot that is new, or whose data
has changed, asks for a few turns. Resting robots fill the cohort, or the model would drift towards one home.
When no round can be had, each robot whose model is out of date takes its own turn, which uploads nothing,
like the last turn of a finite run.
"""

from collections.abc import Collection, Iterable

from coordinator.records import Client, Progress, Schedule
from coordinator.rounds.cohort import shuffled

TURNS_FOR_NEWS = 3
BUSY = ("training", "uploading")


def hear_revision(client: Client, revision: str) -> bool:
    """Whether it is news."""
    if revision in ("", client.revision):
        return False
    client.revision, client.turns_due, client.own_round = revision, TURNS_FOR_NEWS, 0
    return True


def count_turn(client: Client) -> None:
    """Also one that was refused, or a robot that always fails would keep the fleet awake."""
    client.turns_due, client.drawn_round = max(0, client.turns_due - 1), 0


def is_on_schedule(progress: Progress) -> bool:
    federation = progress.settings.federation
    return progress.closed - federation.schedule_start < federation.rounds


def needs_own_turn(client: Client, progress: Progress) -> bool:
    """One that took no part catches up only once in a schedule's length, so a large fleet stays at rest."""
    is_far_behind = progress.current_round - client.own_round >= progress.settings.federation.rounds
    has_model = progress.settings.federation.continuous and progress.closed > 0
    return has_model and bool(client.revision) and (not client.own_round or is_far_behind)


def draw(progress: Progress, clients: Iterable[Client], late: Collection[str]) -> tuple[str, ...]:
    """The next cohort, with those whose `late` updates wait for it; empty if no round is wanted."""
    free = {c.name: c for c in clients if c.activity not in BUSY and c.name not in late}
    if not is_on_schedule(progress):
        if not late and not any(client.turns_due for client in free.values()):
            return ()
        # Two slow robots would otherwise wake the run for each other without end.
        free = {name: client for name, client in free.items() if client.turns_due or not client.was_late}
    # Slow robots go next, as they are seldom free, and the model would learn mostly from the quick ones.
    names = shuffled(progress.settings, progress.current_round, free)
    names.sort(key=lambda name: (not free[name].turns_due, not free[name].was_late))
    return tuple(sorted([*late, *names[: max(0, progress.settings.federation.per_round - len(late))]]))


def next_schedule(progress: Progress, clients: Iterable[Client], lost_share: float = 0.0) -> Schedule:
    """Once the open round has closed, having lost this share of its progress to late updates.

    The schedule makes up for that. It also goes back by the share of the fleet's data that is new, or homes
    that join late would be learnt at the last, lowest rates. Small losses and additions add up.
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
