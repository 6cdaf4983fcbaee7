"""Draws the measures of a split's houses: a column for each subject, and a bar for each house."""

from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from shared.errors import InputError
from sim_bridges.datasets.stats import MEASURES, Table


def plot_houses(houses: Table, title: str, path: Path) -> None:
    figure = Figure(figsize=(16, 6), layout="constrained")
    if path.suffix[1:].lower() not in ("png", "svg", "pdf"):
        raise InputError(f"{path}: a plot's name ends in .png, .svg or .pdf")
    panels = figure.subplots(2, len(MEASURES) // 2).T.flat
    for number, (panel, (key, measure)) in enumerate(zip(panels, MEASURES.items(), strict=True)):
        values = sorted(house[key] for house in houses.values())
        panel.bar(range(len(values)), values, width=1 if len(values) > 30 else 0.8, color=f"C{number // 2}")
        panel.axhline(median(values), color="black", linewidth=0.8, linestyle="--")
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
