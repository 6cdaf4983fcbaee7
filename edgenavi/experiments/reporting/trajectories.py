"""The section of a page that shows walks."""

import logging
from collections.abc import Mapping
from pathlib import Path

from edgenavi.experiments.reporting.maps import walk_map
from edgenavi.experiments.reporting.markup import Element, tag
from edgenavi.experiments.reporting.page import counted, legend, note, section
from edgenavi.experiments.reporting.walks import Walk, find_data, pick_walks
from edgenavi.experiments.simulation.summary import Summary, results_file
from shared.errors import InputError
from sim_bridges.data.folder import DataFolder

log = logging.getLogger(__name__)

_EACH = 3
_KEY = {
    "reference path": "band",
    "goal": "ring",
    "start": "open blue",
    "stop, a success": "dot blue",
    "stop, a failure": "dot red",
}


def trajectory_section(run: Path, summary: Summary, models: Mapping[str, str], data: Path | None) -> Element:
    """`models` is by split. Data that the user names must fit; any other may be gone, as the page says."""
    files = {split: results_file(run, model, split) for split, model in models.items()}
    if not any(file.exists() for file in files.values()):
        return missing_trajectories(f"{run / 'results'} does not hold them")
    try:
        folder = DataFolder(data, fill_paths=True) if data else find_data(run, summary)
        radius = summary.settings.success_radius
        walks = {s: pick_walks(file, folder, s, _EACH, radius) for s, file in files.items() if file.exists()}
    except InputError as error:
        if data:
            raise
        return missing_trajectories(f"{error}; name the data with --data")
    groups = (
        [tag("h3", f"{split}, {models[split]} model"), tag("div", map(_card, each), class_="walks")]
        for split, each in walks.items()
        if each
    )
    return section(
        "Trajectories",
        note(
            f"Up to {_EACH} successes and {_EACH} failures of {summary.settings.method}, seed "
            f"{summary.settings.seed}, drawn at random and spread over houses. Other floors are not shown."
        ),
        legend(_KEY),
        groups,
    )


def missing_trajectories(reason: str) -> Element:
    log.warning("The page has no trajectories: %s", reason)
    return section("Trajectories", note(f"None are shown: {reason}."))


def _card(walk: Walk) -> Element:
    episode, scores = walk.episode, walk.scores
    outcome = tag("b", "Success", class_="blue") if walk.succeeded else tag("b", "Failure", class_="red")
    steps = counted(len(walk.viewpoints) - 1, "step")
    language = {"lang": episode.language} if episode.language else {}
    return tag(
        "figure",
        walk_map(walk),
        tag(
            "figcaption",
            tag("p", outcome, f" {scores['ne']:.1f} m from the goal after {steps}"),
            tag("blockquote", episode.instruction, dir="auto", **language),
            note(f"{episode.scan}, episode {episode.instr_id}, nDTW {scores['ndtw']:.0f}"),
        ),
    )
