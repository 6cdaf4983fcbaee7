"""What late updates change: their own weight, the server's momentum, and the schedule's pace."""

import math
from collections.abc import Sequence
from statistics import fmean

from coordinator.records import RoundRecord

MEASURED_ROUNDS = 10
_DISCOUNT_ROUNDS = 3
_MOST_LATENESS = 2


def discount(rounds_late: int) -> float:
    """Returns the weight of a late update, relative to a punctual one.

    It is FedBuff's (Nguyen et al., 2022) but milder, or the sites of slow robots would be half learnt.
    """
    return 1 / math.sqrt(1 + rounds_late / _DISCOUNT_ROUNDS)


def mean_lateness(history: Sequence[RoundRecord]) -> float:
    return fmean([record.late.get(name, 0) for record in history for name in record.included] or [0])


def lowered_momentum(momentum: float, lateness: float) -> float:
    """Returns the server's momentum for updates that are this many rounds late on average.

    Lateness acts as momentum of its own (Mitliagkas et al., 2016), and both together overshoot.
    """
    return math.pow(momentum, 1 + min(lateness, _MOST_LATENESS))


def lost_share(record: RoundRecord) -> float:
    """Returns the share of a round's progress that its late updates lost.

    A late update's step is both shorter and less well aimed, hence the square.
    """
    return sum(1 - discount(rounds) ** 2 for rounds in record.late.values()) / max(1, len(record.included))
