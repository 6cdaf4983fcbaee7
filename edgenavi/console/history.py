"""The version of a site's files, and changes to them that can be undone."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edge_client.maps.waypoint_file import rewrite
from shared.errors import EdgenaviError
from shared.reading import MIB

MAX_STEPS = 100
MAX_KEPT_BYTES = 128 * MIB

Contents = dict[Path, bytes]


class ConflictError(EdgenaviError):
    """The files are no longer as the page saw them."""

    def __init__(self) -> None:
        super().__init__(
            "someone changed this site meanwhile, in another tab or program, so nothing was done. "
            "The page now shows their change: check it, and try again"
        )


@dataclass
class Step:
    label: str
    restores: dict[Path, bytes | None]  # None for a file that was not there
    applies_to: str  # the only version that it may be taken from


class History:
    """`files` gives the paths that make up the site, whether or not they exist."""

    def __init__(self, files: Callable[[], Iterable[Path]]) -> None:
        self.lock = threading.RLock()  # held while the files change
        self._files = files
        self._steps: dict[str, list[Step]] = {"undo": [], "redo": []}
        self._known: tuple[object, str] = None, ""

    def version(self) -> str:
        """A hash of the content, so that undoing a change leads back to the version before it."""
        stats = {path: path.stat() for path in self._files() if path.exists()}
        stamps = [(path, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in stats.items()]
        if (known := self._known)[0] != stamps:
            known = self._known = stamps, _digest(self._read())
        return known[1]

    def require(self, version: str) -> Contents:
        """Reads the files anew, as a time stamp can miss the second of two quick changes."""
        contents = self._read()
        if _digest(contents) != version:
            self._known = None, ""
            raise ConflictError
        return contents

    @contextmanager
    def change(self, version: str, label: str) -> Iterator[None]:
        """What the block writes becomes one step to undo."""
        with self.lock:
            before = self.require(version)
            yield
            if (step := _step_back(label, before, self._read())).restores:
                steps = [*self._steps["undo"], step][-MAX_STEPS:]
                while len(steps) > 1 and sum(map(_size, steps)) > MAX_KEPT_BYTES:
                    del steps[0]
                self._steps = {"undo": steps, "redo": []}

    def labels(self, version: str) -> dict[str, str]:
        """What `undo` and `redo` would do. A change from outside takes both away."""
        return {way: s[-1].label for way, s in self._steps.items() if s and s[-1].applies_to == version}

    def step(self, way: str, version: str) -> str:
        """Undoes or redoes one change, and gives its label."""
        with self.lock:
            before = self.require(version)
            if way not in self.labels(version):
                raise ConflictError
            step = self._steps[way][-1]
            # Files that grow come first, so a crash leaves a record in two files and not in none.
            for path in sorted(step.restores, key=lambda p: _shrinking(before.get(p), step.restores[p])):
                if (content := step.restores[path]) is None:
                    path.unlink()
                else:
                    rewrite(path, content)
            self._steps[way].pop()
            after = {path: kept for path, kept in {**before, **step.restores}.items() if kept is not None}
            self._steps["redo" if way == "undo" else "undo"].append(_step_back(step.label, before, after))
            return step.label

    def _read(self) -> Contents:
        return {path: path.read_bytes() for path in self._files() if path.exists()}


def _step_back(label: str, before: Contents, after: Contents) -> Step:
    changed = [path for path in before | after if before.get(path) != after.get(path)]
    return Step(label, {path: before.get(path) for path in changed}, _digest(after))


def _digest(contents: Contents) -> str:
    digest = hashlib.sha256()
    for path in sorted(contents):
        digest.update(ascii((path.name, len(contents[path]))).encode())
        digest.update(contents[path])
    return digest.hexdigest()[:24]


def _size(step: Step) -> int:
    return sum(len(content or b"") for content in step.restores.values())


def _shrinking(now: bytes | None, then: bytes | None) -> int:
    return len(now or b"") - len(then or b"")
