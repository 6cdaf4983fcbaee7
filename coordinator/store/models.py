"""`models/`: the float32 master and its velocity after each round. Only the newest few are kept."""

from pathlib import Path

from coordinator.records import Progress
from shared.protocol.codec import encode
from shared.protocol.transfer import describe
from shared.storage import remove_partial_files, write_atomically
from shared.tensor_files import damaged, read_tensors, write_tensors
from shared.weights import Weights

KEPT_ROUNDS = 2


class Models:
    def __init__(self, run: Path) -> None:
        self.folder = run / "models"

    def write(self, closed: int, master: Weights, velocity: Weights, snapshot: bytes) -> None:
        """The files count only once the database says that the round is closed."""
        self.folder.mkdir(exist_ok=True)
        write_tensors(self._path(closed, "safetensors"), master)
        write_tensors(self._path(closed, "velocity"), velocity)
        write_atomically(self._path(closed, "snapshot"), snapshot)

    def master(self, closed: int) -> Weights:
        return read_tensors(self._path(closed, "safetensors"), self._remedy(closed - 1))[0]

    def velocity(self, closed: int) -> Weights:
        return read_tensors(self._path(closed, "velocity"), self._remedy(closed))[0]

    def snapshot(self, progress: Progress) -> bytes:
        """A snapshot is a function of its master, so a damaged one is made again."""
        path = self._path(progress.closed, "snapshot")
        if path.is_file() and describe(snapshot := path.read_bytes()) == progress.model:
            return snapshot
        snapshot = encode(self.master(progress.closed), progress.settings.federation.download_bits)
        if describe(snapshot) != progress.model:
            raise damaged(path, "it does not match its hash", self._remedy(progress.closed))
        return snapshot

    def prune(self, closed: int) -> None:
        remove_partial_files(self.folder)
        for path in self.folder.iterdir():
            if path.stem.isdecimal() and int(path.stem) <= closed - KEPT_ROUNDS:
                path.unlink()

    def _path(self, closed: int, suffix: str) -> Path:
        return self.folder / f"{closed:06}.{suffix}"

    def _remedy(self, sound_round: int) -> str:
        source = f" --from {self._path(sound_round, 'safetensors')}" if sound_round >= 0 else ""
        return f"restore it, or start a new run with `edgenavi coordinator init NEW{source}`"
