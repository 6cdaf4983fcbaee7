"""`edgenavi report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from edgenavi.cli.options import Json
from edgenavi.cli.output import print_json, print_line, show_logs
from shared.errors import InputError, require_extra

app = typer.Typer()


@app.command(epilog="Example: edgenavi report runs/demo --out report.html")
def report(
    source: Annotated[Path, Argument(metavar="RUN|DIR", help="The folder of a run or a comparison.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write the page.")] = None,
    data: Annotated[Path | None, Option(metavar="DIR", help="The run's data, if it has moved.")] = None,
    tensorboard: Annotated[Path | None, Option(metavar="DIR", help="Write TensorBoard events here.")] = None,
    json: Json = False,
) -> None:
    """Write one HTML page with the results, curves, bytes and trajectories of a run or a comparison."""
    if not (out or tensorboard):
        raise InputError("say what to write: --out FILE for a page, --tensorboard DIR for events, or both")
    if tensorboard:
        require_extra("tensorboard", "tensorboardX")
    from edgenavi.experiments.reporting.report import write_events, write_page

    show_logs(logging.WARNING)
    if out:
        write_page(source, out, data)
    if tensorboard:
        write_events(source, tensorboard)
    written = {key: str(path) for key, path in (("page", out), ("tensorboard", tensorboard)) if path}
    if json:
        print_json(written)
    else:
        print_line(f"Wrote {' and '.join(written.values())}")
