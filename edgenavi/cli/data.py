"""`edgenavi data fetch|check|stats`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edgenavi.cli.options import FillPaths, Json, Language, Split, split_commas
from edgenavi.cli.output import print_json, print_line, print_table, progress_bars, show_logs
from shared.errors import InputError, require_extra

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The data folder.")]


@app.command(epilog="Example: edgenavi data fetch r2r")
def fetch(
    folder: Folder,
    accept_terms: Annotated[
        bool, typer.Option("--accept-terms", help="Accept the Matterport3D Terms of Use without being asked.")
    ] = False,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A server with the paths of raw.githubusercontent.com.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Download R2R with its graphs and captions. Run it again to resume."""
    from sim_bridges.datasets import fetch as fetching

    if not accept_terms:
        terms = f"This data falls under the Matterport3D Terms of Use (non-commercial): {fetching.TERMS}"
        if not (sys.stdin.isatty() and typer.confirm(f"{terms}\nDo you accept them?", err=True)):
            raise InputError(f"nothing was downloaded. {terms} Read them, then add --accept-terms")
    show_logs()
    files = fetching.r2r_files()
    with progress_bars() as bars:
        bar = bars.add_task("Files", total=len(files))
        host = fetching.HOST if mirror is None else mirror
        downloaded = fetching.fetch(folder, files, host, lambda done: bars.update(bar, completed=done))
    if as_json:
        print_json({"files": len(files), "downloaded": downloaded, "bytes": sum(file.size for file in files)})
    else:
        print_line(f"{folder}: all {len(files)} files verified, {downloaded} of them downloaded now")


@app.command(epilog="Example: edgenavi data check r2r")
def check(
    folder: Folder,
    features: Annotated[
        str | None,
        typer.Option(metavar="captions|none|FILE", help="Features to check; by default captions, if any."),
    ] = None,
    fill_paths: FillPaths = False,
    as_json: Json = False,
) -> None:
    """List all that is wrong with a data folder. Exits with 2 if anything is."""
    from edge_client.agents import agent_for, choose_settings
    from sim_bridges.data.folder import DataFolder
    from sim_bridges.datasets.check import check_folder

    show_logs()
    findings = check_folder(
        DataFolder(folder, fill_paths=fill_paths), features, agent_for(choose_settings()).notes_about
    )
    if as_json:
        print_json(vars(findings))
    else:
        print_table(
            f"Houses: {findings.houses}. Viewpoints: {findings.viewpoints:,}. "
            f"A typical link: {findings.link_metres:.1f} m.",
            ["split", "file", "usable episodes", "paths", "houses"],
            ([name, *split.values()] for name, split in findings.splits.items()),
        )
        for kind, lines in (("note", findings.notes), ("problem", findings.problems)):
            for line in lines:
                print_line(f"{kind}: {line}")
        print_line(f"Problems: {len(findings.problems) or 'none'}.")
    if findings.problems:
        raise typer.Exit(InputError.exit_code)


@app.command(epilog="Example: edgenavi data stats r2r --plot houses.png")
def stats(
    folder: Folder,
    split: Split = "train",
    language: Language = None,
    fill_paths: FillPaths = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw it too: PNG, SVG or PDF.")] = None,
    as_json: Json = False,
) -> None:
    """Show how the houses differ in scale, layout, graph, paths and language."""
    from sim_bridges.data.folder import DataFolder
    from sim_bridges.datasets.stats import MEASURES, measure_houses, plot_houses, spread

    if plot:
        require_extra("plot", "matplotlib")
    houses = measure_houses(DataFolder(folder, fill_paths=fill_paths), split, split_commas(language))
    title, across = f"How the houses of {split} differ ({len(houses)} in all)", spread(houses)
    if plot:
        plot_houses(houses, title, plot)
    if as_json:
        print_json({"split": split, "spread": across, "houses": houses})
    else:
        rows = ([*MEASURES[key], *summary.values()] for key, summary in across.items())
        print_table(title, ["subject", "measure", *across["viewpoints"]], rows)
