"""Encodes panoramas into a feature file."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from edge_client.vision.encoder import Encoder
from edge_client.vision.panoramas import Panorama, PanoramaIndex
from edge_client.vision.preprocessing import Preprocessing
from shared.weights import Floats
from sim_bridges.features.store import write_store

_MAX_READERS = 16


def extract_features(
    index: PanoramaIndex, encoder: Encoder, out: Path, on_panorama: Callable[[], None] = lambda: None
) -> None:
    with write_store(out, encoder=encoder.fingerprint, encoder_name=encoder.name) as store:
        for (scan, viewpoint), pixels in zip(
            index, _prepared(index.values(), encoder.preprocessing), strict=True
        ):
            store.add(scan, viewpoint, encoder.encode(pixels))
            on_panorama()


def _prepared(panoramas: Iterable[Panorama], preprocessing: Preprocessing) -> Iterator[Floats]:
    """Yields each panorama's preprocessed views, which threads prepare a few panoramas ahead.

    Decoding and projecting a panorama can take longer than encoding it on a GPU.
    """

    def prepare(panorama: Panorama) -> Floats:
        return preprocessing.apply(panorama.views(preprocessing.resized))

    readers = min(os.cpu_count() or 1, _MAX_READERS)
    ahead: deque[Future[Floats]] = deque()
    with ThreadPoolExecutor(readers) as pool:
        for panorama in panoramas:
            ahead.append(pool.submit(prepare, panorama))
            if len(ahead) > readers:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
