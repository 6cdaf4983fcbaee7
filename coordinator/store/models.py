"""`models/`: the float32 master and its velocity after each round. Older masters are thinned out."""

from pathlib import Path

from coordinator.records import Progress
from shared.protocol.codec import encode
from shared.protocol.transfer.chunks import describe
from shared.storage import remove_partial_files, write_atomically
from shared.stored_files import damaged, read_tensors, write_tensors
from shared.weights import Weights

KEPT_ROUNDS = 2  # with all their files
_CHECKPOINTS = {1: 5, 10: 3, 100: 3}  # Of every so many rounds, the latest so many masters are kept.


class Models:
    def __init__(self, run: Path) -> None:
        self.folder = run / "models"

    def write(self, closed: int, master: Weights, velocity: Weights, snapshot: bytes) -> None:
        """Writes a round's files, which count only once the database says that the round is closed."""
        self.folder.mkdir(exist_ok=True)
        write_tensors(self._path(closed, "safetensors"), master)
        write_tensors(self._path(closed, "velocity"), velocity)
        write_atomically(self._path(closed, "snapshot"), snapshot)

    def master(self, closed: int) -> Weights:
        return read_tensors(self._path(closed, "safetensors"), self._remedy(closed - 1))[0]

    def velocity(self, closed: int) -> Weights:
        return read_tensors(self._path(closed, "velocity"), self._remedy(closed))[0]

    def snapshot(self, progress: Progress) -> bytes:
        """Returns the model as robots get it. A damaged snapshot is made again from its master."""
        path = self._path(progress.closed, "snapshot")
        if path.is_file() and describe(snapshot := path.read_bytes()) == progress.model:
            return snapshot
        snapshot = encode(self.master(progress.closed), progress.settings.federation.download_bits)
        if describe(snapshot) != progress.model:
            raise damaged(path, "it does not match its hash", self._remedy(progress.closed))
        return snapshot

    def prune(self, closed: int) -> None:
        remove_partial_files(self.folder)
        kept = {self._path(number, "safetensors") for number in _checkpoints(closed)}
        for path in set(self.folder.iterdir()) - kept:
            if path.stem.isdecimal() and int(path.stem) <= closed - KEPT_ROUNDS:
                path.unlink()

    def checkpoints(self, closed: int) -> list[int]:
        """Returns the earlier rounds whose model can be brought back."""
        return sorted(n for n in _checkpoints(closed) - {closed} if self._path(n, "safetensors").is_file())

    def _path(self, closed: int, suffix: str) -> Path:
        return self.folder / f"{closed:06}.{suffix}"

    def _remedy(self, sound_round: int) -> str:
        source = f" --from {self._path(sound_round, 'safetensors')}" if sound_round >= 0 else ""
        return f"restore it, or start a new run with `edgenavi coordinator init NEW{source}`"


def _checkpoints(closed: int) -> set[int]:
    return {number for step, count in _CHECKPOINTS.items() for number in range(0, closed + 1, step)[-count:]}
