"""Writes the page or the TensorBoard events of a folder that holds a run, a simulation or a comparison."""

from pathlib import Path
from typing import Literal

from coordinator.run import is_run, read_history
from edgenavi.experiments.comparison.table import is_comparison, read_table
from edgenavi.experiments.reporting.events import replayed_events
from edgenavi.experiments.reporting.pages import comparison_page, fleet_page, simulation_page
from edgenavi.experiments.simulation.summary import has_summary, read_summary
from shared.errors import InputError
from shared.storage import write_atomically


def _kind_of(source: Path) -> Literal["simulation", "run", "comparison"]:
    if not source.is_dir():
        raise InputError(f"{source}: is not a folder; give the folder of a run or a comparison")
    if has_summary(source):
        return "simulation"
    if is_run(source):
        return "run"
    if is_comparison(source):
        return "comparison"
    if first := min(source.glob("*/seed-*"), default=None):
        raise InputError(
            f"{source}: has no table yet, which `compare` writes when it ends; "
            f"until then, report one of its runs, such as {first}"
        )
    raise InputError(f"{source}: is neither a run nor a comparison")


def write_page(source: Path, out: Path, data: Path | None = None) -> None:
    kind = _kind_of(source)
    _check_out(out)
    if kind == "run":
        page = fleet_page(source)
    else:
        page = (simulation_page if kind == "simulation" else comparison_page)(source, data)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, page)


def write_events(source: Path, out: Path) -> None:
    """Writes TensorBoard events into `out`, where each run of a comparison gets a folder of its own."""
    if _kind_of(source) != "comparison":
        _replay(source, out)
        return
    for name in sorted({name for row in read_table(source).rows for name in row.runs}):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"{source}: its table names the run {name!r}, which is outside it")
        _replay(source / name, out / name)


def _check_out(out: Path) -> None:
    """Refuses to overwrite anything but a page, so that `--out RUN/summary.json` cannot cost a result."""
    if out.is_dir():
        raise InputError(f"{out}: is a folder; --out names a file, such as {out / 'report.html'}")
    if out.suffix.lower() not in (".html", ".htm") and out.exists() and not _is_blank_or_page(out):
        raise InputError(f"{out}: exists and is not an HTML page, so it is kept; choose another --out")


def _is_blank_or_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(14) in (b"", b"<!DOCTYPE html")


def _replay(run: Path, out: Path) -> None:
    history = read_history(run) if is_run(run) else []
    curve = read_summary(run).curve if has_summary(run) else []
    with replayed_events(out) as events:
        for record in history:
            events.add_round(record)
        for point in curve:
            events.add_sr(point.round, "global", point.global_sr)
            events.add_sr(point.round, "personal", point.personal_sr)
