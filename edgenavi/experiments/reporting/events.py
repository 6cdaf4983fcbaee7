"""Writes a run's figures as TensorBoard events, with the round as the step."""

import logging
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from coordinator.records import RoundRecord
from shared.errors import require_extra
from shared.storage import cannot_write

log = logging.getLogger(__name__)


class EventLog:
    """A writer of one run's events, which threads may share."""

    def __init__(self, folder: Path | None, writer: Any, is_live: bool) -> None:
        self._folder, self._writer, self._is_live = folder, writer, is_live
        self._has_failed = False

    def add_round(self, record: RoundRecord) -> None:
        scalars = {
            "bytes/up": record.bytes_up,
            "bytes/down": record.bytes_down,
            "clients/cohort": len(record.cohort),
            "clients/included": len(record.included),
            "clients/refused": len(record.refused),
            "clients/missing": len(record.missing),
            "round/seconds": record.seconds,
        }
        self._add(record.round, scalars)

    def add_sr(self, number: int, model: str, sr: float) -> None:
        """Records the val_seen SR of the `global` or the `personal` models after round `number`."""
        self._add(number, {f"val_seen/{model}_sr": sr})

    def _add(self, step: int, scalars: Mapping[str, float]) -> None:
        if self._writer is None or self._has_failed:
            return
        from tensorboardX.proto.event_pb2 import Event

        values = [{"tag": tag, "simple_value": value} for tag, value in scalars.items()]
        try:
            self._writer.write_event(Event(wall_time=time.time(), step=step, summary={"value": values}))
            if self._is_live:
                self._writer.flush()
        except OSError as error:
            if not self._is_live:
                raise
            self._has_failed = True
            log.warning("%s: no more TensorBoard events are written: %s", self._folder, error)


@contextmanager
def live_events(folder: Path | None) -> Iterator[EventLog]:
    """Yields a log for a run in progress, which writes each event at once.

    A failed write ends the log but not the run. Without a folder, the log writes nothing.
    """
    writer = _open(folder, "live") if folder else None
    try:
        yield EventLog(folder, writer, is_live=True)
    finally:
        if writer:
            with suppress(OSError):
                writer.close()


@contextmanager
def replayed_events(folder: Path) -> Iterator[EventLog]:
    """Yields a log for a run's stored history.

    Its file replaces those of earlier reports, whose points TensorBoard would otherwise draw twice.
    """
    earlier = list(folder.glob("events.out.tfevents.*.edgenavi-replay"))
    try:
        with closing(_open(folder, "replay")) as writer:
            yield EventLog(folder, writer, is_live=False)
    except OSError as error:
        raise cannot_write(folder, error) from None
    for file in earlier:
        file.unlink()


def _open(folder: Path, kind: str) -> Any:
    require_extra("tensorboard", "tensorboardX")
    # SummaryWriter adds a thread and a queue, and hides a failed write in them.
    from tensorboardX.event_file_writer import EventsWriter

    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The path is absolute because tensorboardX takes one that begins with "s3:" for a bucket.
        return EventsWriter(str(folder.absolute() / "events"), f".{secrets.token_hex(4)}.edgenavi-{kind}")
    except OSError as error:
        raise cannot_write(folder, error) from None
