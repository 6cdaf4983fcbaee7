"""Starts processes of any version of edgenavi, by forking a server that has imported torch and not edgenavi.

Importing torch takes far longer than anything that these tests ask a process to do.
"""

import gc
import multiprocessing
import os
import runpy
import sys
from pathlib import Path

_LIBRARIES = "torch torch.onnx onnx scipy.sparse.csgraph scipy.spatial paho.mqtt.client typer"
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(_LIBRARIES.split())


def start(source, arguments, stdout, stderr):
    """Returns a process that runs `python -m edgenavi` from the folder `source`, and writes to two files."""
    process = _CONTEXT.Process(target=_run, args=(source, list(map(str, arguments)), stdout, stderr))
    stdout.touch(), stderr.touch()
    process.start()
    return process


def _run(source, arguments, stdout, stderr):
    gc.freeze()  # The collector need never look at torch's objects.
    for descriptor, file in ((1, stdout), (2, stderr)):
        os.dup2(os.open(file, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ["PYTHONPATH"] = str(source)  # A simulation's workers must be of the same version.
    sys.path.insert(0, str(source))
    sys.argv[1:] = arguments
    import edgenavi

    assert Path(edgenavi.__file__).is_relative_to(source), "another version was imported"
    runpy.run_module("edgenavi", run_name="__main__", alter_sys=True)
