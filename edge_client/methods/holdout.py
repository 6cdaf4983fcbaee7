"""Holds examples out by path, since the instructions for one path are too alike to be split."""

from collections.abc import Sequence

from edge_client.agents.dataset import Example
from shared.seeds import stable_hash


def hold_out(examples: Sequence[Example], fold: int, folds: int) -> tuple[list[Example], list[Example]]:
    """Returns the examples outside a fold, and those in it. A path stays in its fold when others are added.

    If the fold would hold no path or every path, one path is held out instead. If there is only one path, it
    is in both lists.
    """
    hashes = {path: stable_hash("fold", path) for path in {example.episode.path_id for example in examples}}
    if len(hashes) == 1:
        return list(examples), list(examples)
    held = {path for path, value in hashes.items() if value % folds == fold % folds}
    if len(held) in (0, len(hashes)):
        held = {sorted(hashes, key=hashes.__getitem__)[fold % len(hashes)]}
    return (
        [example for example in examples if example.episode.path_id not in held],
        [example for example in examples if example.episode.path_id in held],
    )
