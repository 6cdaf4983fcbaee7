"""Settings that train in moments, and processes that do not outlive a test."""

import subprocess
import sys
from contextlib import contextmanager

TINY = ["--set", "model.hidden=16", "--set", "model.word_width=8", "--set", "personal.warmup_share=0"]


@contextmanager
def started(*arguments, module="edgenavi", **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()
