"""Measures how much the houses of a split differ from one another, which is why personal layers help."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import jensenshannon

from shared.errors import InputError
from shared.navigation.episode import Episode
from shared.navigation.graph import Graph
from shared.navigation.words import split_words
from sim_bridges.data.folder import DataFolder


class Measure(NamedTuple):
    subject: str
    label: str


MEASURES = {
    "instructions": Measure("scale", "instructions"),
    "viewpoints": Measure("scale", "viewpoints"),
    "footprint": Measure("layout", "footprint (m²)"),
    "height_range": Measure("layout", "height range (m)"),
    "degree": Measure("graph complexity", "links a viewpoint"),
    "diameter": Measure("graph complexity", "longest way (m)"),
    "path_length": Measure("paths", "mean length (m)"),
    "turning": Measure("paths", "mean turn a step (°)"),
    "words": Measure("instruction length", "mean words"),
    "words_spread": Measure("instruction length", "standard deviation (words)"),
    "vocabulary": Measure("vocabulary", "distinct words"),
    "word_divergence": Measure("vocabulary", "excess divergence (millibits)"),
}
_SHUFFLES = 5

Table = dict[str, dict[str, float]]


def measure_houses(folder: DataFolder, split: str, languages: Sequence[str] = ()) -> Table:
    """Returns the value of each of `MEASURES` for each house of the split."""
    by_scan = defaultdict(list)
    for episode in folder.episodes(split, languages=languages):
        by_scan[episode.scan].append(episode)
    if not by_scan:
        raise InputError(f"{folder.annotation_file(split)}: has no episodes")
    words = {scan: [_words(episode) for episode in episodes] for scan, episodes in by_scan.items()}
    divergences = _word_divergences(by_scan, words)
    houses = {}
    for scan, episodes in sorted(by_scan.items()):
        graph, lengths = folder.graph(scan), [len(instruction) for instruction in words[scan]]
        houses[scan] = {
            "instructions": len(episodes),
            **_graph_measures(graph),
            **_path_measures(graph, list({episode.path_id: episode.path for episode in episodes}.values())),
            "words": float(np.mean(lengths)),
            "words_spread": float(np.std(lengths)),
            "vocabulary": len({word for instruction in words[scan] for word in instruction}),
            "word_divergence": divergences[scan],
        }
    return houses


def spread(houses: Table) -> Table:
    """Returns each measure's minimum, median, maximum, mean and standard deviation across the houses."""
    summaries = {"min": np.min, "median": np.median, "max": np.max, "mean": np.mean, "std": np.std}
    columns = {key: [house[key] for house in houses.values()] for key in MEASURES}
    return {
        key: {name: float(summary(column)) for name, summary in summaries.items()}  # type: ignore[operator]
        for key, column in columns.items()
    }


def _words(episode: Episode) -> list[str]:
    return [word for word in split_words(episode.instruction) if word[0].isalnum()]


def _graph_measures(graph: Graph) -> dict[str, float]:
    try:
        footprint = float(ConvexHull(graph.positions[:, :2]).volume)
    except QhullError:  # all on one line
        footprint = 0.0
    return {
        "viewpoints": len(graph.viewpoints),
        "footprint": footprint,
        "height_range": float(np.ptp(graph.positions[:, 2])),
        "degree": sum(map(len, graph.neighbours)) / len(graph.viewpoints),
        "diameter": diameter(graph),
    }


def diameter(graph: Graph) -> float:
    """Returns the length of the longest shortest path.

    Each search bounds the results of the others, so few searches are made (Takes and Kosters, 2011).
    """
    # Bounds on how far the farthest viewpoint is from each one.
    lower, upper = np.zeros(len(graph.viewpoints)), np.full(len(graph.viewpoints), np.inf)
    longest, in_turn = 0.0, cycle((True, False))
    while len(undecided := np.flatnonzero(upper > longest)):
        source = undecided[upper[undecided].argmax() if next(in_turn) else lower[undecided].argmin()]
        there, back = graph.distances_from(source), graph.distances_to(source)
        farthest = float(there[np.isfinite(there)].max())
        longest = max(longest, farthest)
        alike = np.isfinite(there + back)  # These reach exactly the viewpoints that the source reaches.
        upper[alike] = np.minimum(upper, back + farthest + 1e-9)[alike]  # with room for rounding
        lower[alike] = np.maximum(lower, np.maximum(back, farthest - there))[alike]
        upper[source] = farthest
    return longest


def _path_measures(graph: Graph, paths: Sequence[Sequence[str]]) -> dict[str, float]:
    turns: list[float] = []
    for path in paths:
        steps = np.diff(graph.positions[[graph.index[viewpoint] for viewpoint in path]], axis=0)
        changes = np.diff(np.arctan2(steps[:, 0], steps[:, 1]))
        turns += [abs(math.remainder(change, math.tau)) for change in changes]
    return {
        "path_length": float(np.mean([graph.length(path) for path in paths])),
        "turning": math.degrees(np.mean(turns)) if turns else 0.0,
    }


def _word_divergences(
    episodes: Mapping[str, Sequence[Episode]], words: Mapping[str, Sequence[Sequence[str]]]
) -> dict[str, float]:
    """Returns the Jensen-Shannon divergence of each house's words from the split's, in millibits.

    A small house diverges just by being a small sample. So the divergence that it would have if paths were
    assigned to houses at random is subtracted.
    """
    paths: dict[tuple[int, str], Counter[str]] = defaultdict(Counter)
    for house, scan in enumerate(episodes):
        for episode, instruction in zip(episodes[scan], words[scan], strict=True):
            paths[house, episode.path_id].update(instruction or [""])
    columns: dict[str, int] = {}
    cells = np.array(
        [
            (row, columns.setdefault(word, len(columns)), count)
            for row, counts in enumerate(paths.values())
            for word, count in counts.items()
        ]
    )

    def divergences(house_of_path: np.ndarray) -> np.ndarray:
        counts = csr_array((cells[:, 2], (house_of_path[cells[:, 0]], cells[:, 1]))).toarray()
        return np.nan_to_num([1000 * jensenshannon(own, counts.sum(axis=0), base=2) ** 2 for own in counts])

    owners, random = np.array([house for house, _ in paths]), np.random.default_rng(0)
    chance = np.mean([divergences(random.permutation(owners)) for _ in range(_SHUFFLES)], axis=0)
    return dict(zip(episodes, (divergences(owners) - chance).tolist(), strict=True))


def plot_houses(houses: Table, title: str, path: Path) -> None:
    """Draws the measures, with a column for each subject and a bar for each house."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(16, 6), layout="constrained")
    if path.suffix[1:].lower() not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: a plot's name ends in .png, .svg or .pdf")
    panels = figure.subplots(2, len(MEASURES) // 2).T.flat
    for number, (panel, (key, measure)) in enumerate(zip(panels, MEASURES.items(), strict=True)):
        values = sorted(house[key] for house in houses.values())
        panel.bar(range(len(values)), values, width=1 if len(values) > 30 else 0.8, color=f"C{number // 2}")
        panel.axhline(float(np.median(values)), color="black", linewidth=0.8, linestyle="--")
        panel.set(ylabel=measure.label, xticks=[])
        panel.spines[["top", "right"]].set_visible(False)
        if number % 2 == 0:
            panel.set_title(measure.subject.capitalize(), fontweight="bold")
    figure.suptitle(title, parse_math=False)
    figure.supxlabel(
        "A bar is a house, sorted anew in each panel. The dashed line is the median.", fontsize=10
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
