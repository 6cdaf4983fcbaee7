"""The sections of a page that go house by house."""

from collections import Counter
from collections.abc import Iterable, Sequence

from edge_client.agents import agent_for
from edgenavi.experiments.reporting.house_charts import Gain, Keeping, gain_charts, layer_maps
from edgenavi.experiments.reporting.markup import Element, tag
from edgenavi.experiments.reporting.page import counted, figure, legend, note, section
from edgenavi.experiments.simulation.summary import Summary


def gain_figure(gains: Iterable[Gain], before: str, after: str) -> Element:
    ordered = sorted(gains, key=lambda gain: (-gain.points, -gain.after, gain.house))
    higher, lower = sum(gain.points > 0 for gain in ordered), sum(gain.points < 0 for gain in ordered)
    typical = sorted(gain.episodes for gain in ordered)[len(ordered) // 2]
    return figure(
        f"Gain of {after} over {before}",
        note(
            f"Higher in {counted(higher, 'house')}, lower in {lower}, equal in "
            f"{len(ordered) - higher - lower}. The median house has {counted(typical, 'episode')}, "
            f"so one episode is worth {100 / typical:.1f} points there."
        ),
        legend({before: "open grey", f"{after}, higher": "dot blue", f"{after}, lower": "dot red"}),
        tag("div", gain_charts(ordered), class_="scroll"),
    )


def keeping(summaries: Sequence[Summary]) -> list[Keeping]:
    """Turns are pooled over the runs. The last turn is marked only where there is one run."""
    houses = []
    for scan, first in summaries[0].houses.items():
        runs = [summary.houses[scan] for summary in summaries if scan in summary.houses]
        kept = sum((Counter(house.kept) for house in runs), Counter[str]())
        last_kept = first.last_kept if len(summaries) == 1 else ()
        houses.append(Keeping(scan, sum(house.turns for house in runs), kept, last_kept))
    return houses


def layer_section(summaries: Sequence[Summary]) -> Element | None:
    """None where no house ever had a personal layer, as under FedAvg."""
    houses = keeping(summaries) if summaries else []
    if not any(house.kept for house in houses):
        return None
    more = (
        "A dot marks the layers of its last turn."
        if len(summaries) == 1
        else f"{len(summaries)} seeds are pooled."
    )
    return section(
        "Personal layers",
        note(
            f"The share of a house's turns in which {summaries[0].settings.method} made the layer personal, "
            f"from none (faint) to all (solid). {more}"
        ),
        tag("div", layer_maps(houses, agent_for(summaries[0].settings).layers), class_="scroll"),
    )
