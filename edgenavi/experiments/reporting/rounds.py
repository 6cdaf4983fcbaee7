"""Charts of what a coordinator recorded round by round."""

from collections.abc import Callable, Sequence

from coordinator.records import RoundRecord
from edgenavi.experiments.reporting.charts import Series, chart_figure, stacked_figure
from edgenavi.experiments.reporting.markup import Element


def bytes_figure(history: Sequence[RoundRecord]) -> Element:
    down = Series("down", "grey", _points(history, lambda record: record.bytes_down / 1e6))
    up = Series("up", "blue", _points(history, lambda record: record.bytes_up / 1e6))
    return chart_figure("MB a round, all robots together", [down, up])


def seconds_figure(history: Sequence[RoundRecord]) -> Element:
    seconds = Series("from opening to closing", "blue", _points(history, lambda record: record.seconds))
    return chart_figure("Seconds a round", [seconds])


def participation_figure(history: Sequence[RoundRecord]) -> Element:
    series = [
        Series("included", "pale", _points(history, lambda record: len(record.included))),
        Series("refused", "red", _points(history, lambda record: len(record.refused))),
        Series("missing", "orange", _points(history, lambda record: len(record.missing))),
    ]
    return stacked_figure("Robots in each round's cohort", series)


def _points(
    history: Sequence[RoundRecord], read: Callable[[RoundRecord], float]
) -> list[tuple[float, float]]:
    return [(record.round, read(record)) for record in history]
