"""What the serving process does to its run folder, each step committed whole."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from coordinator.aggregation import LayerMeans, check_shapes, server_step
from coordinator.records import Client, Progress, RoundRecord, Verdict
from coordinator.store.database import Database
from coordinator.store.models import Models
from coordinator.store.spool import Spool
from shared.errors import EdgenaviError
from shared.protocol.codec import Encoded, encode, encoded_size, is_encodable
from shared.protocol.framing import MalformedError
from shared.protocol.messages import Offer
from shared.protocol.transfer import describe
from shared.tensor_files import damaged
from shared.weights import Weights

_log = logging.getLogger(__name__)


class Aggregate(NamedTuple):
    snapshot: bytes
    bounded: dict[str, str]


class Ledger:
    def __init__(self, folder: Path, database: Database) -> None:
        self.database, self.models, self.spool = database, Models(folder), Spool(folder)
        # Damage should show at the start, and not after the fleet has trained.
        database.check()
        progress = database.progress()
        self._model_round = progress.closed
        self._master, self._velocity = self._read_model(progress.closed)
        self._shapes = {name: tensor.shape for name, tensor in self._master.items()}
        self.max_update_bytes = encoded_size(self._shapes, progress.settings.federation.upload_bits)

    def recover_verdicts(self) -> dict[str, Verdict]:
        """The open round's verdicts. An update that did not survive is asked for again."""
        verdicts = self.database.verdicts()
        for client, verdict in list(verdicts.items()):
            if verdict.offer and self.spool.read(client, verdict.offer.update) is None:
                _log.warning("the stored update of %r is damaged, so it will be sent again", client)
                del verdicts[client]
        with self.database.transaction():
            self.database.replace_verdicts(verdicts)
        return verdicts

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

    def store_clients(self, clients: Iterable[Client], served_at: float) -> None:
        with self.database.transaction(durable=False):
            self.database.put_clients(clients)
            self.database.put_served_at(served_at)

    def inspect(self, client: str, offer: Offer) -> Verdict:
        payload = self.spool.read(client, offer.update)
        if payload is None:
            return Verdict(refusal="its update does not match the hash that it gave")
        try:
            check_shapes(Encoded(payload).shapes, self._shapes)
        except MalformedError as error:
            return Verdict(refusal=f"its update is unusable: {error}")
        self.spool.make_durable(client)
        return Verdict(offer)

    def aggregate(self, progress: Progress, offers: dict[str, Offer]) -> Aggregate:
        """Write the next model beside the current one. It counts once `commit_round` says so."""
        settings = progress.settings.federation
        means, bounded = LayerMeans(settings), {}
        for client, offer in sorted(offers.items()):
            if (payload := self.spool.read(client, offer.update)) is None:
                remedy = f"serve the run again, and {client!r} will be asked to send it once more"
                raise damaged(self.spool.path(client), "it does not match its hash", remedy)
            if notes := means.add(Encoded(payload), offer.episodes):
                bounded[client] = "; ".join(notes)
        if self._model_round != progress.closed:  # A pause or a stop kept the last one from its commit.
            self._master, self._velocity = self._read_model(progress.closed)
        master, velocity, self._model_round = self._master, self._velocity, progress.closed + 1
        server_step(master, velocity, means.take(), settings, progress.closed + 1)
        if not all(map(is_encodable, master.values())):
            raise EdgenaviError(
                f"round {progress.current_round} made the model diverge, so the one before is kept; start a "
                "new run from it with a lower federation.server_rate or federation.max_delta_rms"
            )
        snapshot = encode(master, settings.download_bits)
        self.models.write(progress.closed + 1, master, velocity, snapshot)
        return Aggregate(snapshot, bounded)

    def commit_round(self, record: RoundRecord, snapshot: bytes, clients: list[Client]) -> Progress | None:
        """None if the run was paused or stopped meanwhile: both promise that the model stays as it is."""
        with self.database.transaction():
            progress = self.database.progress()
            if progress.stopped or progress.paused:
                return None
            progress = replace(
                progress, closed=record.round, model=describe(snapshot), cohort=(), lacks_quorum=False
            )
            self.database.put_progress(progress)
            self.database.put_round(record)
            self.database.replace_verdicts({})
            self.database.put_clients(clients)
        self.spool.clear()
        self.models.prune(progress.closed)
        return progress

    def _read_model(self, closed: int) -> tuple[Weights, Weights]:
        return self.models.master(closed), self.models.velocity(closed)
