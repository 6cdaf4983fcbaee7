"""Gathers what a simulation's coordinator and clients recorded into its summary."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from coordinator.records import RoundRecord
from coordinator.run import read_history, read_status
from edge_client.agents import agent_for
from edgenavi.experiments.simulation import journal
from edgenavi.experiments.simulation.evaluation import EpisodeResult, by_house, metrics_of
from edgenavi.experiments.simulation.experiment import Fleet
from edgenavi.experiments.simulation.host import ClientReport
from edgenavi.experiments.simulation.summary import (
    CurvePoint,
    HouseSummary,
    Summary,
    results_file,
    write_summary,
)
from shared.navigation.results import write_results
from shared.versions import installed_versions


def summarize_run(
    fleet: Fleet, reports: Sequence[ClientReport], global_results: Mapping[str, list[EpisodeResult]]
) -> Summary:
    """Writes the summary and the trajectories."""
    experiment, status, history = (
        fleet.experiment,
        read_status(fleet.experiment.run),
        read_history(fleet.experiment.run),
    )
    personal = sorted((result for report in reports for result in report.results), key=lambda r: r.instr_id)
    for model, splits in (("personal", {"val_seen": personal}), ("global", global_results)):
        for split, results in splits.items():
            write_results(
                results_file(experiment.run, model, split), {r.instr_id: r.trajectory for r in results}
            )
    summary = Summary(
        data=experiment.data,
        settings=experiment.settings,
        rounds=status.round,
        model_sha256=status.model_sha256,
        bytes_up=status.bytes_up,
        bytes_down=status.bytes_down,
        parameters=sum(map(math.prod, agent_for(experiment.settings).tensor_shapes().values())),
        seconds=sum(record.seconds for record in history),
        personal={"val_seen": metrics_of(personal)},
        global_={split: metrics_of(results) for split, results in global_results.items()},
        curve=[_point(entry, reports, history, len(personal)) for entry in journal.read(experiment.run)],
        houses=_houses(fleet, reports, global_results["val_seen"]),
        versions=installed_versions(),
    )
    write_summary(experiment.run, summary)
    return summary


def _point(
    entry: journal.Entry, reports: Sequence[ClientReport], history: Sequence[RoundRecord], episodes: int
) -> CurvePoint:
    own = dict(entry.successes)
    for report in reports:
        for turn in report.journal:
            if turn.round <= entry.round:
                own |= turn.successes
    so_far = [record for record in history if record.round <= entry.round]
    return CurvePoint(
        round=entry.round,
        global_sr=100 * sum(entry.successes.values()) / episodes,
        personal_sr=100 * sum(own.values()) / episodes,
        bytes_up=sum(record.bytes_up for record in so_far),
        bytes_down=sum(record.bytes_down for record in so_far),
    )


def _houses(
    fleet: Fleet, reports: Sequence[ClientReport], global_results: Sequence[EpisodeResult]
) -> dict[str, HouseSummary]:
    houses, by_global = {}, by_house(global_results)
    for report in reports:
        by_own = by_house(report.results)
        for scan in fleet.clients[report.name]:
            houses[scan] = HouseSummary(
                train_episodes=fleet.train_episodes[scan],
                turns=len(report.journal),
                kept=dict(Counter(layer for turn in report.journal for layer in turn.personal)),
                last_kept=report.journal[-1].personal if report.journal else (),
                personal=metrics_of(by_own.get(scan, [])),
                global_=metrics_of(by_global.get(scan, [])),
            )
    return dict(sorted(houses.items()))
