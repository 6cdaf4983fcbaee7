"""Drives any version of edgenavi by its documented commands alone, each in a process of its own."""

import json
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.brokers import Mosquitto, wait_until
from tests.release import forking

FIRST, SECOND = RELEASES = ("16f4fa5", "b26819e")
SCANS = ("house01", "house02")
TINY = ["--set=model.hidden=16", "--set=model.word_width=8", "--set=features.width=32"]
TIMEOUT_SECONDS = 280


class Process:
    def __init__(self, version, arguments):
        folder = Path(tempfile.mkdtemp(dir=version.logs))
        self.stdout, self.stderr = folder / "stdout", folder / "stderr"
        self._process = forking.start(version.source, arguments, self.stdout, self.stderr)

    def wait(self, code=0):
        """Returns what the process printed, once it has ended with `code`."""
        self._process.join(TIMEOUT_SECONDS)
        found, log = self._process.exitcode, self.stderr.read_text()
        self.kill()
        assert found == code and "Traceback" not in log, log
        return self.stdout.read_text()

    def wait_for_log(self, text):
        """Waits until the process has logged `text`, and checks that it still runs."""
        wait_until(lambda: text in self.stderr.read_text() or not self._process.is_alive(), TIMEOUT_SECONDS)
        assert self._process.is_alive(), self.stderr.read_text()

    def kill(self):
        self._process.kill()
        self._process.join()


class Version:
    """The `edgenavi` command of the source in one folder."""

    def __init__(self, source, logs, sharing_words=()):
        self.source, self.logs = source, logs
        self.sharing_words = sharing_words  # the flags with which it sends all that the releases sent

    def __call__(self, *arguments):
        return Process(self, arguments).wait()

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))


class Fleet(ExitStack):
    """A broker and the processes of the run in `folder/run`. Robots keep their state in `folder/<scan>`."""

    def __init__(self, folder, data):
        super().__init__()
        self.folder, self.run, self._data = folder, folder / "run", data
        self.url = self.enter_context(Mosquitto(folder / "broker")).url

    def serve(self, version):
        return self.start(version, "coordinator", "serve", self.run)

    def join(self, version, scan):
        flags = "--data", self._data, "--scan", scan, "--state", self.folder / scan
        return self.start(version, "join", *flags, *version.sharing_words)

    def start(self, version, *arguments):
        process = Process(version, [*arguments, "--broker", self.url])
        self.callback(process.kill)
        return process

    def interrupt(self, version, others, round_number):
        """Serves until this round is open with all its updates received, and then kills the other processes.

        A folder in place of the round's model ends the coordinator at exactly that point.
        """
        obstacle = self.run / f"models/{round_number:06}.safetensors"
        obstacle.mkdir()
        self.serve(version).wait(code=5)
        for process in others:
            process.kill()
        obstacle.rmdir()
        assert version.json("coordinator", "status", self.run)["round"] == round_number - 1

    def finish(self, version, *processes):
        """Waits for the processes to end, and returns the hash of the run's final model."""
        for process in processes:
            process.wait()
        status = version.json("coordinator", "status", self.run)
        assert status["state"] == "done"
        return status["model_sha256"]


def copy(source, target):
    return shutil.copytree(source, target, dirs_exist_ok=True)
