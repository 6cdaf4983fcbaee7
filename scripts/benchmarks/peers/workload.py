"""The task that both sides of the training benchmark are given, and how each side reports its cost."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

BATCH = 64


class Workload(NamedTuple):
    data: str
    scan: str
    batches: int  # the house's first episodes fill this many
    hidden: int
    word_width: int
    feature_width: int
    a2c: bool

    @classmethod
    def from_arguments(cls) -> "Workload":
        return cls(*json.loads(sys.argv[1]))

    def views(self, viewpoint: str) -> np.ndarray:
        """Returns random features that are dense, like an image encoder's."""
        return np.random.default_rng(list(viewpoint.encode())).random((36, self.feature_width), np.float32)


class BatchCost(NamedTuple):
    """What it cost to train one batch."""

    seconds: float  # CPU time
    peak_mb: float  # of the process so far
    sampled_steps: float  # taken by agents that sample their actions, which chance can make many or few
    flops: float


def serve(train_batch: Callable[[], tuple[float, float]]) -> None:
    """Trains one batch for each line of input. `train_batch` returns its sampled steps and its flops."""
    for _ in sys.stdin:
        began = time.process_time()
        work = train_batch()
        seconds = time.process_time() - began
        peak_kb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
        print(json.dumps(BatchCost(seconds, peak_kb * 1024 / 1e6, *work)), file=sys.__stdout__, flush=True)
