"""Settings that train in moments, and processes that do not outlive a test."""

import subprocess
import sys
from contextlib import contextmanager

_SMALL = ["model.hidden=16", "model.word_width=8"]
_EAGER_TO_PERSONALIZE = ["personal.warmup_share=0", "personal.plain_share=0", "personal.threshold=0.5"]
TINY = [f"--set={setting}" for setting in _SMALL + _EAGER_TO_PERSONALIZE]


@contextmanager
def started(*arguments, module="edgenavi", **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
