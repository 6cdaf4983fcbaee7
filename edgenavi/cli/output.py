"""Results go to standard output; progress and logs go to standard error."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

LOGGED_PACKAGES = ("shared", "sim_bridges", "edge_client", "coordinator", "edgenavi")


def print_json(result: Mapping[str, object]) -> None:
    typer.echo(json.dumps(result, allow_nan=False))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are shown as plain text, whatever markup a user's names resemble."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(*header, title=Text(title), title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(Text(f"{cell:.1f}" if isinstance(cell, float) else str(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def print_metrics(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    names = list(next(iter(rows.values()), {}))
    print_table(title, ["", *names], ([label, *(row[n] for n in names)] for label, row in rows.items()))


def progress_bars() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    return Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True))


@contextmanager
def round_bars(rounds: int) -> Iterator[Callable[[str, int, str], None]]:
    """Yields what to call with a run's title, closed rounds and state. A log gets lines in place of bars."""
    with progress_bars() as bars:
        tasks: dict[str, TaskID] = {}
        said: dict[str, str] = {}

        def show(title: str, closed: int, note: str) -> None:
            if title not in tasks:
                tasks[title] = bars.add_task(title, total=rounds)
            bars.update(tasks[title], completed=closed, description=f"{title}: {note}" if note else title)
            if note and note != said.get(title) and not bars.console.is_terminal:
                typer.echo(f"{title} {closed}/{rounds}: {note}", err=True)
            said[title] = note

        yield show


def show_logs(level: int = logging.INFO) -> None:
    """Show our packages' logs, and not the libraries'."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for package in LOGGED_PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
