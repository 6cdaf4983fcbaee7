"""Charts of what a coordinator recorded round by round."""

from collections.abc import Callable, Sequence

from coordinator.records import RoundRecord
from edgenavi.reporting.charts import Series, chart_figure
from edgenavi.reporting.markup import Element


def bytes_figure(history: Sequence[RoundRecord]) -> Element:
    down = Series("down", "grey", _points(history, lambda record: record.bytes_down / 1e6))
    up = Series("up", "blue", _points(history, lambda record: record.bytes_up / 1e6))
    return chart_figure("MB a round, all robots together", [down, up])


def seconds_figure(history: Sequence[RoundRecord]) -> Element:
    seconds = Series("from opening to closing", "blue", _points(history, lambda record: record.seconds))
    return chart_figure("Seconds a round", [seconds])


def participation_figure(history: Sequence[RoundRecord]) -> Element:
    series = [
        Series("in the cohort", "grey", _points(history, lambda record: len(record.cohort))),
        Series("missing", "orange", _points(history, lambda record: len(record.missing))),
        Series("refused", "red", _points(history, lambda record: len(record.refused))),
        Series("included", "blue", _points(history, lambda record: len(record.included))),
    ]
    return chart_figure("Robots a round", series, whole=True)


def _points(
    history: Sequence[RoundRecord], read: Callable[[RoundRecord], float]
) -> list[tuple[float, float]]:
    return [(record.round, read(record)) for record in history]
