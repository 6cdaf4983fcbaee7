"""Checks which extras are installed, and whether ONNX Runtime, which every bundle needs, works here."""

import re
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import numpy as np

from edge_client.runtime.sessions import import_onnxruntime, open_session
from edgenavi.doctor.finding import Finding
from edgenavi.doctor.simulators import check_in_subprocess
from shared.errors import MissingError

_REQUIREMENT = re.compile(r"""([\w.-]+).*extra == ['"]([\w-]+)['"]""")


def check_extras() -> list[Finding]:
    """Returns a finding for each extra but `dev`. It reads package metadata, and imports no package."""
    packages = defaultdict(list)
    for requirement in metadata.requires("edgenavi") or ():
        if (match := _REQUIREMENT.match(requirement)) and match[2] != "dev":
            packages[match[2]].append(match[1])
    return [_check_extra(extra, names) for extra, names in packages.items()]


def _check_extra(extra: str, packages: list[str]) -> Finding:
    try:
        return Finding(extra, True, ", ".join(f"{name} {metadata.version(name)}" for name in packages))
    except metadata.PackageNotFoundError as error:
        return Finding(extra, False, f'lacks {error.name}: run `pip install ".[{extra}]"` in the checkout')


def check_runtime() -> Finding:
    return check_in_subprocess("onnxruntime", __name__)


def probe() -> str:
    """Runs one of ONNX Runtime's own example graphs, on the provider that a bundle would get."""
    version = import_onnxruntime().__version__
    from onnxruntime.datasets import get_example

    session = open_session(Path(get_example("sigmoid.onnx")).read_bytes())
    (wanted,) = session.get_inputs()
    (answer,) = session.run(None, {wanted.name: np.zeros(wanted.shape, np.float32)})
    if not np.allclose(answer, 0.5):
        raise MissingError(f"version {version} computes a wrong answer; reinstall onnxruntime")
    return f"version {version} runs a graph on {session.get_providers()[0]}"
