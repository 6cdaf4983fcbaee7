"""`edgenavi compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgenavi.cli.options import Cluster, Data, Device, FillPaths, Json, Language, Scans, split_commas
from edgenavi.cli.output import print_json, print_line, print_table, round_bars
from edgenavi.cli.settings_options import SettingsFlags, with_settings_flags
from edgenavi.cli.simulation import experiment_from_flags
from shared.errors import require_extra

app = typer.Typer()

ALL_METHODS = "pfednavi,fedavg,central,local,no-layers,all-layers"


@app.command(
    epilog="Example: edgenavi compare --data r2r --out runs/table --methods pfednavi,fedavg --seeds 3"
)
@with_settings_flags
def compare(
    data: Data,
    out: Annotated[Path, Option(metavar="DIR", help="Where runs and tables go. Finished runs are kept.")],
    flags: SettingsFlags,
    methods: Annotated[str | None, Option(metavar="A,B", help=f"Default: {ALL_METHODS}.")] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Seeds for each method, from --seed up.")] = 3,
    target_sr: Annotated[
        float | None, Option(metavar="SR", help="Count rounds until this SR (default: FedAvg's final one).")
    ] = None,
    scans: Scans = None,
    language: Language = None,
    fill_paths: FillPaths = False,
    cluster: Cluster = None,
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Run methods by seeds, and write the paper's table as JSON, CSV and Markdown."""
    require_extra("train", "torch")
    import msgspec

    from edgenavi.experiments.comparison.runs import compare as run_all
    from edgenavi.experiments.comparison.writing import display_tables

    experiment = experiment_from_flags(
        data, out, replace(flags, method=None), scans, language, fill_paths, device
    )
    chosen = split_commas(methods) + split_commas(flags.method) or split_commas(ALL_METHODS)
    with round_bars(experiment.settings.federation.rounds) as show:
        table = run_all(experiment, chosen, seeds, cluster=cluster, target_sr=target_sr, on_progress=show)
    if json:
        print_json(msgspec.to_builtins(table))
        return
    for title, (header, *rows) in display_tables(table).items():
        print_table(title, header, rows)
    print_line(f"Wrote {out}/results.json, .csv and .md. Next: edgenavi report {out} --out report.html")
