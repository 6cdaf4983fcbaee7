"""Measures the peak memory of converting a feature file of the published size, and of reading one house.

    python -m scripts.benchmarks.bench_feature_store [--format tsv|hdf5] [--viewpoints N] [--width D]
        [--scratch DIR]

The defaults are those of the ResNet-152 file: 10,567 panoramas of 36 x 2048. The generated file and its store
need 7.3 GB of disk (9.4 GB for HDF5), and are deleted afterwards. Each step runs in a new process.
"""

import argparse
import base64
import multiprocessing
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from shared.navigation.views import VIEWS
from sim_bridges.features.conversion import open_features

LARGEST_HOUSE = 348  # viewpoints, in R2R


def panoramas(count: int, width: int) -> Iterator[tuple[str, str, np.ndarray]]:
    """Yields panoramas that are one random pattern plus their own number, so that a mix-up shows."""
    pattern = np.random.default_rng(0).random((VIEWS, width), np.float32)
    for number in range(count):
        yield f"house{number // LARGEST_HOUSE}", f"{number:032x}", pattern + number


def write_tsv(path: Path, count: int, width: int) -> None:
    with path.open("wb") as file:
        for scan, viewpoint, views in panoramas(count, width):
            file.write(f"{scan}\t{viewpoint}\t640\t480\t60\t".encode() + base64.b64encode(views.data) + b"\n")


def write_hdf5(path: Path, count: int, width: int) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        for scan, viewpoint, views in panoramas(count, width):
            file[f"{scan}_{viewpoint}"] = views.astype(np.float64)


def convert(path: Path, count: int, width: int) -> None:
    open_features(path)


def read_one_house(path: Path, count: int, width: int) -> None:
    store = open_features(path)
    for scan, viewpoint, views in panoramas(min(count, LARGEST_HOUSE), width):
        if not np.array_equal(store.views(scan, [viewpoint])[0], views):
            raise SystemExit(f"{viewpoint} was stored wrongly")


def measure(
    step: Callable[[Path, int, int], None], path: Path, count: int, width: int
) -> tuple[float, float]:
    step(path, count, width)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), usage.ru_utime + usage.ru_stime


def main() -> None:
    writers = {"tsv": write_tsv, "hdf5": write_hdf5}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--format", choices=writers, default="tsv")
    parser.add_argument("--viewpoints", type=int, default=10_567)
    parser.add_argument("--width", type=int, default=2048)
    parser.add_argument("--scratch", type=Path, help="where to write; by default the temporary folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        path = Path(scratch, f"features.{options.format}")
        for step in (writers[options.format], convert, read_one_house):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peak, seconds = process.submit(
                    measure, step, path, options.viewpoints, options.width
                ).result()
            size = path.stat().st_size
            print(
                f"{step.__name__:15} peak {peak / 1e6:4.0f} MB, {peak / size:.1%} of the {size / 1e9:.2f} GB "
                f"file, {seconds:.1f} CPU s"
            )


if __name__ == "__main__":
    main()
