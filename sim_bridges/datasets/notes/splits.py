"""Splits whose scores would mislead."""

from collections.abc import Iterator, Mapping

from shared.navigation.episode import Episode


def about_splits(episodes: Mapping[str, list[Episode]]) -> Iterator[str]:
    trained = {(episode.scan, episode.path, episode.instruction) for episode in episodes.get("train", [])}
    trained_scans = {scan for scan, _, _ in trained}
    for name, split in episodes.items():
        if not split:
            yield f"{name}: has no usable episodes"
        elif all(len(episode.path) == 1 for episode in split):
            yield f"{name}: has no goals, so it can be run and not scored"
        if name in ("val_seen", "val_unseen"):
            if repeats := sum((e.scan, e.path, e.instruction) in trained for e in split):
                yield f"{name}: episodes that are in train too, which flatters its scores: {repeats}"
            if name == "val_unseen" and (seen := trained_scans & {episode.scan for episode in split}):
                yield f"{name}: houses that are in train too: {', '.join(sorted(seen))}"
