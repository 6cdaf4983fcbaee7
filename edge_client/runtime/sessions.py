"""Opens graphs in ONNX Runtime, with its telemetry off."""

import importlib
import logging
import os
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from numpy.typing import NDArray

from shared.errors import MissingError, StorageError

_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"  # read once, as the library starts
_PROVIDER = "EDGENAVI_ONNX_PROVIDER"
_SUFFIX = "ExecutionProvider"

_log = logging.getLogger(__name__)


def import_onnxruntime() -> ModuleType:
    if _NO_TELEMETRY not in os.environ and (started := sys.modules.get("onnxruntime")):
        started.disable_telemetry_events()
        _log.warning(
            "ONNX Runtime was imported before edgenavi could turn its telemetry off, so that stays on but "
            "for the optional events; start the program with %s=1",
            _NO_TELEMETRY,
        )
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        return importlib.import_module("onnxruntime")
    except (ImportError, OSError) as error:
        raise MissingError(f"ONNX Runtime does not load ({error}); reinstall onnxruntime") from None


def open_session(graph: bytes, threads: int = 1) -> Any:
    """Returns an `InferenceSession`, on the CPU unless the environment says otherwise. 0 threads is all."""
    onnxruntime = import_onnxruntime()
    provider = _chosen_provider(onnxruntime.get_available_providers())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures arrive as exceptions
    try:
        # Its fallback to the CPU prints to standard output, which `policy serve` answers on.
        session = onnxruntime.InferenceSession(graph, options, providers=[provider], enable_fallback=False)
    except Exception as error:  # its exceptions share no other base
        advice = "upgrade onnxruntime" + f", or unset {_PROVIDER}" * (provider != f"CPU{_SUFFIX}")
        raise StorageError(
            f"ONNX Runtime {onnxruntime.__version__} cannot load a graph of this bundle ({error}); {advice}"
        ) from None
    if provider not in session.get_providers():
        raise MissingError(f"{_PROVIDER}: {provider} did not start; install its driver and libraries")
    session.disable_fallback()  # Older versions ignore the argument.
    return session


def _chosen_provider(available: Sequence[str]) -> str:
    asked = os.environ.get(_PROVIDER, "").strip() or "cpu"
    by_short_name = {name.removesuffix(_SUFFIX).lower(): name for name in available}
    if provider := by_short_name.get(asked.lower().removesuffix(_SUFFIX.lower())):
        return provider
    raise MissingError(
        f"{_PROVIDER} is {asked!r}, but this build of ONNX Runtime has only {', '.join(by_short_name)}"
    )


class OnnxGraph:
    """A loaded graph. It is fed by name, and takes only the inputs that tracing has left it."""

    def __init__(self, graph: bytes) -> None:
        self._session = open_session(graph)
        self.inputs = [each.name for each in self._session.get_inputs()]
        self.outputs = [each.name for each in self._session.get_outputs()]

    def run(self, offered: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        outputs: list[NDArray[Any]] = self._session.run(
            self.outputs, {name: offered[name] for name in self.inputs}
        )
        return outputs
