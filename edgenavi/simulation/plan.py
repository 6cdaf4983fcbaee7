"""What a simulation is asked to do. It is plain data, so it travels to other processes as JSON."""

from pathlib import Path

from msgspec import Struct

from shared.settings.schema import Settings


class Plan(Struct, frozen=True, kw_only=True):
    """Paths are absolute, and on a cluster they must mean the same on every machine."""

    data: str
    out: str
    settings: Settings
    scans: tuple[str, ...] = ()  # the houses that train; none means all
    languages: tuple[str, ...] = ()
    feature_file: str | None = None
    device: str = "cpu"
    broker: str | None = None  # none means an embedded one
    credentials_file: str | None = None
    events_folder: str | None = None  # for TensorBoard

    @property
    def run(self) -> Path:
        return Path(self.out)

    @property
    def features(self) -> Path | None:
        return Path(self.feature_file) if self.feature_file else None

    @property
    def credentials(self) -> Path | None:
        return Path(self.credentials_file) if self.credentials_file else None
