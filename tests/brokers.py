"""Real brokers for tests, on loopback."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def enrolled_config(run):
    """Holds Mosquitto to the accounts that `enroll` wrote."""
    files = f"{run}/access/mosquitto"
    return f"allow_anonymous false\npassword_file {files}.passwd\nacl_file {files}.acl\n"


class Mosquitto:
    """A Mosquitto process. `extra_config` follows its listener; with a `certfile` the URL is mqtts."""

    def __init__(self, folder, extra_config=""):
        self._program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
        if self._program is None:
            pytest.skip("mosquitto is not installed")
        self.port = free_port()
        self.url = f"{'mqtts' if 'certfile' in extra_config else 'mqtt'}://127.0.0.1:{self.port}"
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.log = Path(folder, f"mosquitto-{self.port}.log")
        self._config = self.log.with_suffix(".conf")
        lines = [
            f"user {getpass.getuser()}",  # Started as root it would become a user that cannot read tmp_path.
            f"listener {self.port} 127.0.0.1",
            "" if "set_tcp_nodelay" in extra_config else "set_tcp_nodelay true",
            "" if "allow_anonymous" in extra_config else "allow_anonymous true",
            extra_config,
        ]
        self._config.write_text("\n".join(lines) + "\n")
        self.process = None

    def start(self):
        with self.log.open("w") as log:
            self.process = subprocess.Popen([self._program, "-c", self._config], stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or " running" in self.log.read_text())
        assert self.process.poll() is None, self.log.read_text()

    def reload(self):
        reloads = self.log.read_text().count("Reloading config")
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.log.read_text().count("Reloading config") > reloads)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
