"""The command `edgenavi score`."""

from pathlib import Path
from typing import Annotated

import typer

from edgenavi.cli.options import Data, FillPaths, Json, Language, Split, split_commas
from edgenavi.cli.output import print_json, print_line, print_metrics

app = typer.Typer()


@app.command(epilog="Example: edgenavi score results.json --data r2r --split val_seen")
def score(
    results: Annotated[Path, typer.Argument(metavar="RESULTS", help="Trajectories, as `run` writes them.")],
    data: Data,
    split: Split,
    language: Language = None,
    fill_paths: FillPaths = False,
    radius: Annotated[
        float, typer.Option(metavar="METRES", help="An episode succeeds if it ends this near the goal.")
    ] = 3.0,
    as_json: Json = False,
) -> None:
    """Score trajectories against a split's reference paths."""
    from shared.navigation.metrics import check_radius
    from shared.navigation.results import score_results
    from sim_bridges.data.folder import DataFolder

    folder = DataFolder(data, fill_paths=fill_paths)
    episodes = folder.episodes(split, languages=split_commas(language))
    metrics, missing, extra = score_results(results, episodes, folder.graph, check_radius(radius))
    for ids, what in ((missing, "missing from the file"), (extra, f"not in {split}")):
        if ids:
            print_line(
                f"warning: episodes that are {what} were not scored: {len(ids):,}, such as {ids[0]}", err=True
            )
    if as_json:
        print_json({**metrics, "missing": len(missing), "extra": len(extra)})
    else:
        print_metrics(str(results), {split: metrics})
