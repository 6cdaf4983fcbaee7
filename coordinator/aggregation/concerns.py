"""Finds the robots whose updates stood out in recent rounds, from the notes of the aggregation rule."""

from collections import defaultdict, deque
from collections.abc import Sequence

from coordinator.records import RoundRecord

RECENT_ROUNDS = 200
_RECENT_TURNS = 12


def recently_noted(history: Sequence[RoundRecord]) -> set[str]:
    """Returns the robots whose latest update stood out or whose updates often do, as one may slip by."""
    latest = {client for client, turns in _recent_turns(history).items() if client in turns[-1].bounded}
    return latest | concerns(history).keys()


def concerns(history: Sequence[RoundRecord]) -> dict[str, str]:
    """Returns a sentence for each robot if at least two, and a third, of its recent updates stood out."""
    sentences = {}
    for client, turns in sorted(_recent_turns(history).items()):
        noted = [record for record in turns if client in record.bounded]
        if len(noted) >= max(2, len(turns) / 3):
            latest = f"in round {noted[-1].round} {noted[-1].bounded[client]}"
            sentences[client] = f"{len(noted)} of its last {len(turns)} updates stood out; {latest}"
    return sentences


def _recent_turns(history: Sequence[RoundRecord]) -> dict[str, deque[RoundRecord]]:
    turns: dict[str, deque[RoundRecord]] = defaultdict(lambda: deque(maxlen=_RECENT_TURNS))
    for record in history[-RECENT_ROUNDS:]:
        for client in record.included:
            turns[client].append(record)
    return turns
