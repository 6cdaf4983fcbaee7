"""A virtual fleet with key holders, which are as real as its other parts."""

from types import SimpleNamespace

import numpy as np

from coordinator.keyholder.folder import SumHistory, create_keyholder
from coordinator.keyholder.serve import Service
from coordinator.run import create_run
from coordinator.secure.settings import with_keyholders
from edge_client.federation.store import ClientStore
from shared.privacy.keyholder_file import read_keyholder_file
from shared.privacy.terms import Protection
from shared.settings.choices import changed
from tests.federation.standin import first_weights, run_settings
from tests.federation.virtual import COORDINATOR, VirtualFleet

WEIGHTS = first_weights(width=10) | {"word_embedding.table": np.zeros((50, 8), np.float32)}
SHAPES = {name: tensor.shape for name, tensor in WEIGHTS.items()}


def secure_settings(privacy=(), **federation):
    """Returns settings with no noise unless it is asked for, so that results can be compared exactly."""
    privacy = {"word_noise": 0, "clip_rms": 0.05, **dict(privacy)}
    return changed(run_settings(**federation), {f"privacy.{key}": value for key, value in privacy.items()})


def admit(state, name, keyholders, epsilon=None):
    state.mkdir(parents=True, exist_ok=True)
    files = [read_keyholder_file(keyholder.admit(name), of_a_robot=True) for keyholder in keyholders]
    ClientStore(state).safeguards.adopt(files, epsilon)


class SecureFleet(VirtualFleet):
    def __init__(self, folder, settings, robots, keyholders=1, seed=0):
        super().__init__(folder, seed)
        made = [create_keyholder(folder / f"holder-{n}", Protection.of(settings)) for n in range(keyholders)]
        self.keyholders, self.robots = {each.name: each for each in made}, list(robots)
        create_run(self.run_folder, with_keyholders(settings, [each.public for each in made]), WEIGHTS)
        self.sharing_words = set(robots)
        for name in robots:
            admit(folder / name, name, made)

    def start_all(self):
        self.start(COORDINATOR, *self.keyholders, *self.robots)

    def finish(self):
        self.run_until(lambda: self.over >= set(self.robots) and self.status().state == "done")

    def _start_client(self, name):
        if name not in self.keyholders:
            super()._start_client(name)
            return
        folder = self.keyholders[name]
        service = Service(
            folder,
            SumHistory(folder.path),
            clock=lambda: self.now,
            publish=lambda payload: self._publish(name, [COORDINATOR], payload),
        )
        service.connect, service.participant = lambda: None, SimpleNamespace(is_over=False)
        self.processes[name] = service
