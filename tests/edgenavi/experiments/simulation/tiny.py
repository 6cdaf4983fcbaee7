"""Settings for tiny models, and a way to start processes that do not outlive a test."""

import os
import subprocess
import sys
from contextlib import contextmanager

_SMALL = ["model.hidden=16", "model.word_width=8"]
_EAGER_TO_PERSONALIZE = ["personal.warmup_share=0", "personal.plain_share=0", "personal.threshold=0.5"]
TINY = [f"--set={setting}" for setting in _SMALL + _EAGER_TO_PERSONALIZE]


@contextmanager
def one_worker():
    """Limits new processes to one core, so that a simulation imports torch in only one worker."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[os.getpid() % len(cores)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextmanager
def started(*arguments, module="edgenavi", **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
