"""MatterSim's two APIs in Python, for machines without it. A test holds both to walks of the real one."""

import json
import math
from pathlib import Path
from types import ModuleType, SimpleNamespace

STEP = math.radians(30)


class _Core:
    def setNavGraphPath(self, path):
        self.path, self.graphs = Path(path), {}

    def setCameraResolution(self, width, height):
        self.aspect = width / height

    def setCameraVFOV(self, vfov):
        self.vfov = vfov

    def setRenderingEnabled(self, enabled):
        assert not enabled

    def setDiscretizedViewingAngles(self, discrete):
        assert discrete

    def _load(self, scan):
        self.graphs[scan] = json.loads((self.path / f"{scan}_connectivity.json").read_bytes())

    def _start(self, scan, viewpoint, heading, elevation):
        self.nodes = self.graphs[scan]
        self.here = [node["image_id"] for node in self.nodes].index(viewpoint)
        self.column = int(heading % math.tau / STEP + 0.5) % 12
        self.row = 1 + (elevation > STEP / 2) - (elevation < -STEP / 2)

    def _act(self, index, heading, elevation):
        self.here = self._navigable()[index]
        self.column = (self.column + (heading > 0) - (heading < 0)) % 12
        self.row = min(2, max(0, self.row + (elevation > 0) - (elevation < 0)))

    def _position(self, number):
        return self.nodes[number]["pose"][3:12:4]

    def _navigable(self):
        off_centre = {}
        for other, linked in enumerate(self.nodes[self.here]["unobstructed"]):
            if linked and self.nodes[other]["included"]:
                dx, dy, dz = (b - a for a, b in zip(*map(self._position, (self.here, other)), strict=True))
                turn = math.remainder(math.atan2(dx, dy) - self.column * STEP, math.tau)
                if abs(turn) <= self.vfov * self.aspect / 2:
                    rise = math.atan2(dz, math.hypot(dx, dy)) - (self.row - 1) * STEP
                    off_centre[other] = math.hypot(turn, rise)
        return [self.here, *sorted(off_centre, key=off_centre.get)]

    def _state(self, coordinates):
        places = [
            SimpleNamespace(viewpointId=self.nodes[n]["image_id"], ix=n, **coordinates(self._position(n)))
            for n in self._navigable()
        ]
        return {"viewIndex": 12 * self.row + self.column, "navigableLocations": places}


class _First(_Core):
    def init(self):
        pass

    def newEpisode(self, scan, *pose):
        if scan not in self.graphs:
            self._load(scan)
        self._start(scan, *pose)

    def makeAction(self, *action):
        self._act(*action)

    def getState(self):
        return SimpleNamespace(**self._state(lambda position: {"point": position}))


class _Current(_Core):
    def initialize(self):
        self.live = SimpleNamespace()
        for scan in (self.path / "scans.txt").read_text().split():
            self._load(scan)

    def newEpisode(self, *batches):
        self._start(*(only for (only,) in batches))
        self._update()

    def makeAction(self, *batches):
        self._act(*(only for (only,) in batches))
        self._update()

    def getState(self):
        return [self.live]

    def _update(self):
        vars(self.live).update(self._state(lambda position: dict(zip("xyz", position, strict=True))))


def stand_in(generation):
    module = ModuleType("MatterSim")
    module.__file__, module.Simulator = __file__, {"v0.1": _First, "current": _Current}[generation]
    return module
