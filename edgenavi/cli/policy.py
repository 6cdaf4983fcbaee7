"""`edgenavi export`, `run` and `policy serve`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import Data, FillPaths, Json, Language, split_commas
from edgenavi.cli.output import print_json, print_line, print_metrics, print_table, progress_bars, show_logs
from shared.errors import InputError

if TYPE_CHECKING:
    from edge_client.runtime.policy import Decision
    from shared.navigation.observation import Observation

app = typer.Typer()
policy_app = typer.Typer()
app.add_typer(policy_app, name="policy", help="Offer a bundle to another program.", no_args_is_help=True)

BundleFolder = Annotated[Path, Argument(metavar="BUNDLE", help="A folder that `export` or `train` wrote.")]
SiteFolder = Annotated[
    Path | None,
    Option(metavar="DIR", help="A planner's site (default: the one that the bundle was made from)."),
]
Scan = Annotated[str | None, Option(metavar="ID", help="The site, if there are several.")]
FeatureFile = Annotated[Path | None, Option(metavar="FILE", help="Image features, if the policy takes them.")]


@app.command(epilog="Example: edgenavi export run/clients/house01 --out bundle")
def export(
    source: Annotated[
        Path,
        Argument(metavar="RUN|STATE", help="A run (the global model) or a robot's state (its own)."),
    ],
    out: Annotated[Path, Option(metavar="BUNDLE", help="The folder to write. A bundle there is replaced.")],
    int8: Annotated[bool, Option("--int8", help="Store the weights in 8 bits.")] = False,
    encoder: Annotated[
        str | None, Option(metavar="NAME", help="Add the image encoder that made the model's features.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a model as an ONNX bundle, checked against torch."""
    from edgenavi.runs import export_model

    show_logs()
    bundle = export_model(source, out, int8, encoder)
    size = sum(map(len, [*bundle.graphs.values(), *bundle.files.values()]))
    if as_json:
        print_json({"bundle": str(out), "bytes": size, "int8": int8, "graphs": list(bundle.graphs)})
    else:
        print_line(f"Wrote {out} ({size / 1e6:.1f} MB). Next: edgenavi run {out} --data DIR --split val_seen")


@app.command(epilog="Example: edgenavi run bundle --data r2r --split val_seen --out results.json")
def run(
    bundle: BundleFolder,
    data: Data,
    split: Annotated[str | None, Option(help="Name of the annotations, such as val_seen.")] = None,
    out: Annotated[Path | None, Option(metavar="RESULTS", help="Write the trajectories here.")] = None,
    scan: Annotated[str | None, Option(metavar="ID", help="Only this house, or these: A,B.")] = None,
    language: Language = None,
    fill_paths: FillPaths = False,
    features: FeatureFile = None,
    radius: Annotated[
        float | None, Option(metavar="METRES", help="Success is stopping this near (default: as trained).")
    ] = None,
    sim: Annotated[str, Option(metavar="graph|mattersim|habitat", help="The simulator.")] = "graph",
    scenes: Annotated[Path | None, Option(metavar="DIR", help="The houses' meshes, for habitat.")] = None,
    instruction: Annotated[
        str | None, Option(metavar="TEXT", help="Follow this one instruction, in place of a split.")
    ] = None,
    start: Annotated[str | None, Option(metavar="VIEWPOINT", help="Where --instruction starts.")] = None,
    heading: Annotated[
        float | None,
        Option(metavar="RADIANS", help="Its heading there, clockwise from +y (default: 0)."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Let a bundle follow a split's instructions, and score it."""
    from edge_client.runtime.running import Runner, pose_of
    from shared.navigation.results import write_results

    if (split is None) == (instruction is None):
        raise InputError("give either --split SPLIT or --instruction TEXT")
    if (instruction is None) != (start is None) or (heading is not None and start is None):
        raise InputError("--instruction and --start go together, and --heading goes with them")
    if out and out.is_dir():
        raise InputError(f"--out {out}: is a folder; name a file, such as {out / 'results.json'}")
    show_logs()
    runner = Runner(bundle, data, sim, features, scenes, fill_paths=fill_paths)
    if instruction is not None and start is not None:
        steps = runner.try_instruction(instruction, split_commas(scan), start, heading or 0.0)
        if out:
            write_results(out, {"instruction": [pose_of(seen) for seen, _ in steps]})
        _print_steps(instruction, steps, as_json)
    elif split is not None:
        episodes = runner.episodes(split, split_commas(scan), split_commas(language))
        with progress_bars() as bars:
            task = bars.add_task("Episodes", total=len(episodes), visible=False)
            outcome = runner.run(episodes, lambda: bars.update(task, advance=1, visible=True), radius)
        if out:
            write_results(out, outcome.trajectories, outcome.confidences)
        if "sr" not in outcome.metrics:
            print_line(f"{split} has no goals, so there are no metrics.", err=True)
        if as_json:
            print_json(outcome.metrics)
        else:
            print_metrics(str(bundle), {split: outcome.metrics})


@policy_app.command(epilog="""Example: echo '{"op": "info"}' | edgenavi policy serve bundle""")
def serve(
    bundle: BundleFolder, data: SiteFolder = None, scan: Scan = None, features: FeatureFile = None
) -> None:
    """Answer JSON lines on standard input and output, until the input ends."""
    from edge_client.runtime.policy import Policy
    from edge_client.runtime.serving import serve_policy

    show_logs()
    serve_policy(Policy(bundle, data, scan, features), sys.stdin.buffer, sys.stdout.buffer)


def _print_steps(instruction: str, steps: "list[tuple[Observation, Decision]]", as_json: bool) -> None:
    from dataclasses import asdict

    from edge_client.runtime.running import pose_of

    if as_json:
        decisions = [asdict(decision) for _, decision in steps]
        print_json({"trajectory": [pose_of(seen) for seen, _ in steps], "decisions": decisions})
        return
    rows = []
    for seen, decision in steps:
        chosen, stop = decision.viewpoint, "stop (out of steps)" if decision.out_of_steps else "stop"
        probability = decision.stop_probability if chosen is None else decision.probabilities[chosen]
        rows.append((seen.viewpoint, stop if chosen is None else chosen, f"{probability:.0%}"))
    print_table(instruction, ("at", "goes to", "probability"), rows)
