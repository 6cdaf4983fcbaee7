"""The changes that a coordinator makes to its run's folder. Each is committed whole."""

import logging
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from coordinator.records import Client, Heartbeat, Progress, RoundRecord, RunState, Schedule, Verdict
from coordinator.rounds.machine import after_rollback
from coordinator.store.database import Database
from coordinator.store.models import Models
from coordinator.store.spool import Spool
from shared.protocol.codec import encode
from shared.protocol.messages import Blob
from shared.protocol.transfer.chunks import describe
from shared.settings.choices import changed

_KEPT_RECORDS = 500  # of a continuous run's rounds

_log = logging.getLogger(__name__)


class RunStore:
    def __init__(self, folder: Path, database: Database) -> None:
        self.database, self.models, self.spool = database, Models(folder), Spool(folder)

    def recover(self) -> RunState:
        """Returns the stored state. A damaged update loses its verdict, so it is asked for again."""
        database = self.database
        database.check()
        progress, verdicts = database.progress(), database.verdicts()
        for client, verdict in list(verdicts.items()):
            if verdict.offer and self.spool.read(client, verdict.offer.update) is None:
                _log.warning("the stored update of %r is damaged, so it will be sent again", client)
                del verdicts[client]
        with database.transaction():
            database.replace_verdicts(verdicts)
        snapshot = self.models.snapshot(progress)
        return RunState(progress, snapshot, verdicts, database.clients(), database.bytes_in_rounds())

    def store_cohort(
        self, cohort: tuple[str, ...], lacks_quorum: bool, verdicts: dict[str, Verdict], clients: list[Client]
    ) -> None:
        with self.database.transaction():
            self.database.put_progress(
                replace(self.database.progress(), cohort=cohort, lacks_quorum=lacks_quorum)
            )
            self.database.replace_verdicts(verdicts)
            self.database.put_clients(clients)
        if not cohort:
            self.spool.clear()

    def store_verdict(self, client: str, verdict: Verdict) -> None:
        with self.database.transaction():
            self.database.put_verdict(client, verdict)

    def store_clients(self, clients: Iterable[Client], heartbeat: Heartbeat | None) -> None:
        with self.database.transaction(durable=False):
            self.database.put_clients(clients)
            self.database.put_heartbeat(heartbeat)

    def store_stall(self, reason: str) -> None:
        with self.database.transaction(durable=False):
            self.database.put_stall(reason)

    def commit_round(
        self, record: RoundRecord, model: Blob, clients: list[Client], schedule: Schedule
    ) -> Progress | None:
        """Returns the new progress, or None if the run was paused, stopped or rolled back meanwhile."""
        with self.database.transaction():
            progress = self.database.progress()
            if progress.stopped or progress.paused or self.database.rollback() is not None:
                return None
            federation = replace(progress.settings.federation, schedule_start=schedule.start)
            settings = replace(progress.settings, federation=federation)
            progress = replace(
                progress,
                settings=settings,
                scheduled_episodes=schedule.episodes,
                lost_share=schedule.lost_share,
            )
            progress = self._put_round(progress, record, model, clients)
        self.models.prune(progress.closed)
        return progress

    def roll_back(self, restored: int) -> None:
        """Brings back a model as a new round, since robots and key holders take each number only once."""
        progress = self.database.progress()
        number, master = progress.closed + 1, self.models.master(restored)
        snapshot = encode(master, progress.settings.federation.download_bits)
        self.models.write(number, master, {}, snapshot)
        model = describe(snapshot)
        record = RoundRecord(
            round=number,
            cohort=(),
            included=(),
            restored=restored,
            bytes_up=0,
            bytes_down=0,
            seconds=0,
            sha256=model.sha256,
        )
        clients = after_rollback(self.database.clients())
        with self.database.transaction():
            progress = self.database.progress()
            federation = progress.settings.federation
            length = "schedule_start" if federation.continuous else "rounds"  # It uses up no round.
            settings = changed(progress.settings, {f"federation.{length}": getattr(federation, length) + 1})
            self._put_round(replace(progress, settings=settings), record, model, clients)
            self.database.put_rollback(None)
        self.spool.clear()
        self.models.prune(number)

    def _put_round(
        self, progress: Progress, record: RoundRecord, model: Blob, clients: list[Client]
    ) -> Progress:
        progress = replace(progress, closed=record.round, model=model, cohort=(), lacks_quorum=False)
        self.database.put_progress(progress)
        self.database.put_round(record)
        self.database.replace_verdicts({})
        self.database.put_clients(clients)
        if progress.settings.federation.continuous:
            self.database.forget_rounds(record.round - _KEPT_RECORDS)
        return progress
