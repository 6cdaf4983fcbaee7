"""Sets a simulation up: it checks an experiment against its data, and creates or reopens its run."""

import dataclasses
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from coordinator.keyholder.folder import KeyHolderFolder, create_keyholder, is_keyholder
from coordinator.run import create_run, is_run, read_settings
from coordinator.secure.settings import with_keyholders
from edge_client.agents import agent_for
from edge_client.learning.device import open_device
from edgenavi.experiments.simulation.methods import load_method
from edgenavi.experiments.simulation.summary import has_summary, read_summary
from shared.errors import InputError
from shared.migrations import IMPLIED_SETTINGS
from shared.mqtt.credentials import Credentials, load_credentials
from shared.privacy.keyholder_file import KeyHolderFile, read_keyholder_file
from shared.privacy.terms import Protection
from shared.settings.choices import changed, flatten
from shared.settings.schema import Settings
from shared.storage import write_atomically
from shared.stored_files import read_versioned
from sim_bridges.data.folder import DataFolder

_NO_DEADLINE = 1e7
_KEYHOLDER_FOLDER = "keyholder"
_DATA_FILE, _DATA_VERSION = "simulation.json", 1


class Experiment(Struct, frozen=True, kw_only=True):
    """Everything that a simulation is asked to do.

    It travels to other processes as JSON, so its paths are absolute. On a cluster they must mean the same on
    every machine.
    """

    data: str
    out: str
    settings: Settings
    scans: tuple[str, ...] = ()  # the houses that train; none means all but the held-out ones
    languages: tuple[str, ...] = ()
    fill_paths: bool = False
    feature_file: str | None = None
    device: str = "cpu"
    broker: str | None = None  # none means an embedded one
    credentials_file: str | None = None
    events_folder: str | None = None  # for TensorBoard
    secure: bool = False
    shares_words: bool = False  # as if each robot had --share-words

    def open_data(self) -> DataFolder:
        return DataFolder(self.data, fill_paths=self.fill_paths)

    @property
    def run(self) -> Path:
        return Path(self.out)

    @property
    def features(self) -> Path | None:
        return Path(self.feature_file) if self.feature_file else None

    def credentials(self) -> Credentials:
        """Returns the broker account without its client id, as links with one id would evict each other."""
        file = Path(self.credentials_file) if self.credentials_file else None
        return dataclasses.replace(load_credentials(file), client_id=None)


class Fleet(NamedTuple):
    """An experiment's clients, as its data and its method determine them."""

    experiment: Experiment  # with the settings that the run really has
    clients: dict[str, tuple[str, ...]]  # each one's houses, by name
    train_episodes: dict[str, int]  # by house


class _TrainingData(Struct, frozen=True):
    """The data that a run began on, as kept in RUN/simulation.json."""

    version: int
    train_episodes: dict[str, int]
    shares_words: bool = True  # as all did before the key existed


def form_fleet(experiment: Experiment, folder: DataFolder) -> Fleet:
    open_device(experiment.device)
    method = load_method(experiment.settings.method)
    counts = _train_episodes(experiment, folder)
    scans = tuple(counts)
    clients: dict[str, tuple[str, ...]] = {scan: (scan,) for scan in scans}
    if method.pooled:
        clients = {experiment.settings.method: scans}
    # Every client is there for every round and is waited for, so the result does not depend on timing.
    wait_for_all = {"federation.min_clients": len(clients), "federation.deadline_seconds": _NO_DEADLINE}
    settings = changed(experiment.settings, {**wait_for_all, "federation.quorum": 1.0, **method.settings})
    return Fleet(
        replace(experiment, settings=settings, shares_words=_shares_words(experiment)), clients, counts
    )


def _shares_words(experiment: Experiment) -> bool:
    """The paper trains its word table, and redaction would only weaken a baseline that has no fleet."""
    settings = experiment.settings
    is_wanted = experiment.shares_words
    if stored := _stored_data(experiment.run):
        if is_wanted and not stored.shares_words:
            raise InputError(f"{experiment.run}: holds a run without --share-words; choose another --out")
        return stored.shares_words
    has_no_fleet = settings.method == "local" or load_method(settings.method).pooled
    return is_wanted or has_no_fleet or settings.preset == "paper"


def _stored_data(run: Path) -> _TrainingData | None:
    if not (is_run(run) and (run / _DATA_FILE).exists()):
        return None
    return read_versioned(
        run / _DATA_FILE, _TrainingData, _DATA_VERSION, "restore it, or choose another --out"
    )


def _train_episodes(experiment: Experiment, folder: DataFolder) -> dict[str, int]:
    """Returns the number of training episodes in each house that trains, in order of name."""
    counts = Counter(each.scan for each in folder.demonstrations(experiment.scans, experiment.languages))
    scans = {*counts, *(folder.graph(scan).scan for scan in experiment.scans)}
    empty = []
    (agent := agent_for(experiment.settings)).fetch()
    if agent.needs_demonstrations:
        empty = sorted(scans - counts.keys())
    elif not experiment.scans:
        # A published house without demonstrations is held out, also where the folder lacks its split.
        own = {scan for scan in folder.scans() if not folder.is_matterport(scan)} - scans
        if own and "val_unseen" in folder.splits():
            own -= {episode.scan for episode in folder.episodes("val_unseen")}
        scans |= own
    if empty or not scans:
        where = f" in {', '.join(empty)}" if empty else ""
        raise InputError(f"{folder.annotation_file('train')}: has no episodes{where}")
    return {scan: counts[scan] for scan in sorted(scans)}


def stored_defaults(out: Path) -> dict[str, object]:
    """Returns the settings that a stored simulation or comparison keeps unless it is told otherwise.

    A run may be older than some settings. It then keeps their implied values, whatever its preset has now.
    """
    chosen: dict[str, object] = {}
    for run in [out, *sorted(out.glob("*/seed-*"))]:
        if is_run(run) or has_summary(run):  # A cluster's run may have left only its summary here.
            settings = read_settings(run) if is_run(run) else read_summary(run).settings
            fixed = load_method(settings.method).settings
            chosen |= {
                key: value for key, value in flatten(settings).items() if "." in key and key not in fixed
            }
    return {key: value for key, value in IMPLIED_SETTINGS.items() if key in chosen and chosen[key] == value}


def open_run(fleet: Fleet) -> None:
    """Creates the fleet's run, or checks that the stored one has the same data and settings."""
    run, settings = fleet.experiment.run, fleet.experiment.settings
    if not is_run(run):
        run.mkdir(parents=True, exist_ok=True)
        data = _TrainingData(_DATA_VERSION, fleet.train_episodes, fleet.experiment.shares_words)
        write_atomically(run / _DATA_FILE, msgspec.json.encode(data))
        create_run(run, settings, agent_for(settings).initial_weights())
    elif not (stored := _stored_data(run)):
        raise InputError(f"{run}: holds a run of real robots; choose another --out")
    else:
        check_same_data(run, stored.train_episodes, fleet)
        check_same_settings(run, read_settings(run), settings)


def check_same_data(run: Path, train_episodes: dict[str, int], fleet: Fleet) -> None:
    if train_episodes != fleet.train_episodes:
        raise InputError(f"{run}: holds a run on other houses or episodes; choose another --out")


def check_same_settings(run: Path, stored: Settings, wanted: Settings) -> None:
    now = flatten(wanted)
    if differences := [f"{key}={value}" for key, value in flatten(stored).items() if value != now.get(key)]:
        raise InputError(
            f"{run}: holds a run with other settings ({', '.join(differences)}); "
            "give those to go on with it, or choose another --out"
        )


def with_keyholder(fleet: Fleet) -> Fleet:
    """Returns the fleet as a secure one, with a key holder in RUN/keyholder that admits all its clients.

    A new key holder accepts exactly the privacy settings that the run has.
    """
    experiment, path = fleet.experiment, fleet.experiment.run / _KEYHOLDER_FOLDER
    settings, needed = experiment.settings, experiment.settings.privacy.min_senders
    if (cohort := min(len(fleet.clients), settings.federation.per_round)) < needed:
        raise InputError(f"--secure needs {needed} clients a round (privacy.min_senders), not {cohort}")
    if not is_keyholder(path):
        if is_run(experiment.run):
            raise InputError(f"{experiment.run}: holds a run without --secure; choose another --out")
        create_keyholder(path, Protection.of(settings))
    keyholder = KeyHolderFolder(path)
    for name in fleet.clients.keys() - keyholder.admitted().keys():
        keyholder.admit(name)
    return fleet._replace(
        experiment=replace(experiment, settings=with_keyholders(settings, [keyholder.public]))
    )


def keyholder_of(experiment: Experiment) -> KeyHolderFolder:
    return KeyHolderFolder(experiment.run / _KEYHOLDER_FOLDER)


def admissions_of(experiment: Experiment, client: str) -> list[KeyHolderFile]:
    if not experiment.secure:
        return []
    return [read_keyholder_file(keyholder_of(experiment).robot_file(client), of_a_robot=True)]
