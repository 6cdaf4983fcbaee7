"""The robots whose updates often stand out, on the page of a run or a simulation."""

from collections.abc import Sequence

from coordinator.aggregation.concerns import concerns
from coordinator.records import RoundRecord
from edgenavi.experiments.reporting.markup import Element
from edgenavi.experiments.reporting.page import note, section, table


def concern_section(history: Sequence[RoundRecord]) -> Element | None:
    if not (named := concerns(history)):
        return None
    return section(
        "Robots to check",
        note("Their updates were often too large, or pointed against the rest. Look at their data first."),
        table([["Robot", "Why"], *map(list, named.items())], words=(0, 1)),
    )
