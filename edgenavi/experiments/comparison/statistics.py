"""From the summaries of runs to the rows of a table."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev

from msgspec.structs import replace

from edgenavi.experiments.comparison.table import PAPER_METRICS, HouseScore, Row, Spread, Table
from edgenavi.experiments.simulation.summary import Metrics, Summary
from shared.settings.schema import Settings
from shared.versions import installed_versions

Curve = Sequence[tuple[int, float]]

_ORDER = ("central", "local", "fedavg", "no-layers", "all-layers", "pfednavi")
_POINTS_AVERAGED = 3


def tabulate(settings: Settings, runs: Mapping[str, Summary], target_sr: float | None = None) -> Table:
    """`runs` is by folder. A FedAvg run gives two rows, since its fine-tuned models are `no-layers`."""
    by_method: dict[str, dict[str, Summary]] = {}
    for folder, summary in sorted(runs.items(), key=lambda run: run[1].settings.seed):
        method = summary.settings.method
        for label in ("fedavg", "no-layers") if method == "fedavg" else (method,):
            by_method.setdefault(label, {})[folder] = summary
    methods = sorted(
        by_method, key=lambda name: (_ORDER.index(name) if name in _ORDER else len(_ORDER), name)
    )
    rows = [_row(method, by_method[method]) for method in methods]
    if target_sr is None:
        target_sr = _common_target(rows)
    if target_sr is not None:
        rows = [replace(row, rounds_to_target=rounds_to_reach(row.curve, target_sr)) for row in rows]
    return Table(settings=settings, target_sr=target_sr, rows=rows, versions=installed_versions())


def smoothed(curve: Curve) -> list[tuple[int, float]]:
    """Each point averaged with the two before it."""
    return [
        (curve[end - 1][0], fmean(sr for _, sr in curve[end - _POINTS_AVERAGED : end]))
        for end in range(_POINTS_AVERAGED, len(curve) + 1)
    ]


def rounds_to_reach(curve: Curve, target_sr: float) -> int | None:
    return next((rounds for rounds, sr in smoothed(curve) if sr >= target_sr), None)


def _common_target(rows: Sequence[Row]) -> float | None:
    """Where FedAvg's smoothed curve ends, or without FedAvg the lowest such end."""
    ends = {row.method: points[-1][1] for row in rows if (points := smoothed(row.curve))}
    return ends.get("fedavg", min(ends.values(), default=None))


def _row(method: str, runs: Mapping[str, Summary]) -> Row:
    summaries, is_global = list(runs.values()), method == "fedavg"
    by_round: dict[int, list[float]] = {}
    for point in (point for summary in summaries for point in summary.curve):
        by_round.setdefault(point.round, []).append(point.global_sr if is_global else point.personal_sr)
    houses = {}
    for scan in summaries[0].houses:
        scores = [s.houses[scan].global_ if is_global else s.houses[scan].personal for s in summaries]
        if scores[0]["episodes"]:
            houses[scan] = HouseScore(int(scores[0]["episodes"]), fmean(each["sr"] for each in scores))
    lowest_first = sorted(house.sr for house in houses.values())
    return Row(
        method=method,
        model="global" if is_global else "personal",
        seeds=[summary.settings.seed for summary in summaries],
        runs=list(runs),
        val_seen=_spreads([(s.global_ if is_global else s.personal)["val_seen"] for s in summaries]),
        val_unseen={} if method == "local" else _spreads([s.global_["val_unseen"] for s in summaries]),
        bytes_up=fmean(summary.bytes_up for summary in summaries),
        bytes_down=fmean(summary.bytes_down for summary in summaries),
        curve=[(rounds, fmean(values)) for rounds, values in sorted(by_round.items())],
        worst_tenth_sr=fmean(lowest_first[: math.ceil(len(lowest_first) / 10)]),
        houses=houses,
    )


def _spreads(by_seed: Sequence[Metrics]) -> dict[str, Spread]:
    if not by_seed[0]["episodes"]:
        return {}
    values = {metric: [each[metric] for each in by_seed] for metric in PAPER_METRICS}
    return {
        metric: Spread(fmean(each), stdev(each) if len(each) > 1 else None) for metric, each in values.items()
    }
