"""Takes turns on a thread of its own, so that a robot keeps answering however long it trains."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from edge_client.federation.actions import TakeTurn
from edge_client.federation.store import ClientStore, Stored
from edge_client.federation.turns import Taken
from edge_client.turn import Trained, Turn
from shared.settings.schedule import name_round

_log = logging.getLogger(__name__)


class Trainer:
    """Puts each turn's outcome in `outcomes` and calls `wake`: the committed turn, None, or an error."""

    def __init__(
        self,
        store: ClientStore,
        take: Callable[[TakeTurn], Taken | None],
        *,
        gate: AbstractContextManager[object],
        on_turn: Callable[[Turn, Trained], None] | None,
        wake: Callable[[], None],
    ) -> None:
        self.outcomes: queue.SimpleQueue[Stored | BaseException | None] = queue.SimpleQueue()
        self._store, self._take, self._gate, self._on_turn, self._wake = store, take, gate, on_turn, wake
        self._thread: threading.Thread | None = None
        self._committing = threading.Lock()
        self._is_cancelled = False

    def start(self, request: TakeTurn) -> None:
        # A daemon, since a turn cannot be interrupted and a process told to stop must not wait for it.
        self._thread = threading.Thread(
            target=self._run, args=(request, self._thread), name="turn", daemon=True
        )
        self._thread.start()

    def cancel(self) -> None:
        """After this returns nothing more is committed, so the folder's lock may be given up."""
        with self._committing:
            self._is_cancelled = True

    def wait(self) -> None:
        if self._thread:
            self._thread.join()

    def _run(self, request: TakeTurn, before: threading.Thread | None) -> None:
        if before:
            before.join()  # It may still be in `on_turn`.
        try:
            with self._gate:
                if not self._is_cancelled:
                    self._take_and_commit(request)
        except BaseException as error:
            self._put(error)

    def _take_and_commit(self, request: TakeTurn) -> None:
        if (taken := self._take(request)) is None:
            self._put(None)
            return
        with self._committing:
            if self._is_cancelled:
                return
            self._store.commit(taken.stored)
        if taken.trained:
            _log_turn(taken.turn, taken.trained)
        if not taken.turn.is_last:
            self._put(taken.stored)  # The upload need not wait for `on_turn`, but the end must.
        if self._on_turn and taken.trained:
            self._on_turn(taken.turn, taken.trained)
        if taken.turn.is_last:
            self._put(taken.stored)

    def _put(self, outcome: Stored | BaseException | None) -> None:
        self.outcomes.put(outcome)
        self._wake()


def _log_turn(turn: Turn, trained: Trained) -> None:
    last = "own turn" if turn.settings.federation.continuous else "last turn"
    when = last if turn.is_last else name_round(turn.settings, turn.round)
    kept = ", ".join(trained.private.personal) or "no layer"
    _log.info("%s: trained on %d episodes, loss %.3f; kept %s", when, trained.episodes, trained.loss, kept)
