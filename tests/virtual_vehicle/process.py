"""Runs the virtual vehicle and the validators of npm's vda-5050-lib, each in a process of its own."""

import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from tests.brokers import wait_until

HERE = Path(__file__).parent


def _require_library():
    if not shutil.which("node") or not (HERE / "node_modules" / "vda-5050-lib").is_dir():
        pytest.skip("vda-5050-lib needs node, and `npm install` in tests/virtual_vehicle")


def validation_faults(messages):
    """Returns the fault that the library finds in each (topic, message) of version 2.0, or None."""
    _require_library()
    command = ["node", HERE / "validate.js"]
    return json.loads(subprocess.check_output(command, input=json.dumps(messages), text=True))


class VirtualVehicle:
    """`states` are what it says of itself on its standard output, so they owe nothing to our MQTT code."""

    def __init__(self, broker_url, x=0.0, y=0.0, theta=0.0, map_id="ground", speed=20.0, name="acme/0001"):
        _require_library()
        position = {"x": x, "y": y, "theta": theta, "mapId": map_id}
        self._settings = {"broker": broker_url, "name": name, "position": position, "speed": speed}
        self.name = name
        self.states = []

    @property
    def state(self):
        return self.states[-1]

    @property
    def nodes_passed(self):
        seen = ((s["orderId"], s["lastNodeSequenceId"], s["lastNodeId"]) for s in self.states if _passed(s))
        return [node for _, _, node in dict.fromkeys(seen)]

    def report(self, **fields):
        """Make it publish these fields of its state, such as `errors`."""
        print(json.dumps(fields), file=self.process.stdin, flush=True)

    def __enter__(self):
        command = ["node", HERE / "vehicle.js", json.dumps(self._settings)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        wait_until(lambda: self.states or self.process.poll() is not None)
        assert self.states, "the virtual vehicle did not start"
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.process.stdin.close()
        self.process.stdout.close()

    def _read(self):
        for line in self.process.stdout:
            if line.endswith("\n"):
                self.states.append(json.loads(line))


def _passed(state):
    """A new order's first states still name the last node of the order before."""
    return state["orderId"] and all(
        n["sequenceId"] > state["lastNodeSequenceId"] for n in state["nodeStates"]
    )
