"""The key holder of `simulate --secure`, in RUN/keyholder. It accepts just what the run's settings ask."""

from msgspec.structs import replace

from coordinator.keyholder.folder import KeyHolderFolder, create_keyholder, is_keyholder
from coordinator.run import is_run
from coordinator.secure.settings import with_keyholders
from edgenavi.experiments.simulation.experiment import Experiment, Fleet
from shared.errors import InputError
from shared.privacy.keyholder_file import KeyHolderFile, read_keyholder_file
from shared.privacy.terms import Protection

_FOLDER = "keyholder"


def with_keyholder(fleet: Fleet) -> Fleet:
    experiment, path = fleet.experiment, fleet.experiment.run / _FOLDER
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
    return KeyHolderFolder(experiment.run / _FOLDER)


def admissions_of(experiment: Experiment, client: str) -> list[KeyHolderFile]:
    if not experiment.secure:
        return []
    return [read_keyholder_file(keyholder_of(experiment).robot_file(client), of_a_robot=True)]
