"""The console's planner: the newest bundle, on the site that the page edits."""

import threading
from collections.abc import Sequence
from pathlib import Path

from edge_client.runtime.bundle import MANIFEST, is_bundle
from edge_client.runtime.policy import Policy
from edgenavi.console.editing import Editor
from edgenavi.console.training import TrainingRequest
from edgenavi.runs import base_bundle


class Planning:
    """Loads the bundle again whenever it is replaced. `source` and `assignments` are for training it."""

    def __init__(
        self, editor: Editor, bundle: Path, source: Path | None = None, assignments: Sequence[str] = ()
    ) -> None:
        self._editor, self._bundle, self._source, self._assignments = editor, bundle, source, assignments
        self._lock = threading.Lock()
        self._loaded: tuple[object, Policy] | None = None
        self._last: Policy | None = None

    def trained_at(self) -> float | None:
        """Returns when the bundle was written, if there is one."""
        return (self._bundle / MANIFEST).stat().st_mtime if is_bundle(self._bundle) else None

    def policy(self) -> Policy:
        """Returns the planner. Until there is a bundle, that is the base model."""
        with self._lock:
            stamp = self.trained_at(), self._editor.required_name()
            if self._loaded is None or self._loaded[0] != stamp:
                bundle = base_bundle() if stamp[0] is None else self._bundle
                self._loaded = stamp, Policy(bundle, self._editor.store.path, stamp[1])
            self._last = self._loaded[1].frozen()
            return self._loaded[1]

    def last_policy(self) -> Policy | None:
        """Returns the planner as it was when its bundle and its site could last be read."""
        return self._last

    def training_request(self) -> TrainingRequest:
        folder, source = str(self._editor.store.path), str(self._source) if self._source else None
        return TrainingRequest(
            folder, self._editor.required_name(), str(self._bundle), source, [*self._assignments]
        )
