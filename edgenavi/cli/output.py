"""Prints the commands' results on standard output, and their progress and logs on standard error."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from shared.errors import EdgenaviError

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

LOGGED_PACKAGES = ("shared", "sim_bridges", "edge_client", "coordinator", "edgenavi")

# Control codes, line breaks, bidirectional controls and lone surrogates. Joiners are part of words, and stay.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Returns the text with control codes escaped, so that an id cannot steer a terminal or forge a line."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def print_line(text: str, *, err: bool = False) -> None:
    typer.echo(printable(text), err=err)


def print_error(error: EdgenaviError) -> None:
    advice = f"; give --{error.argument}" if error.argument else ""
    typer.echo("error: " + "\n".join(map(printable, error.lines())) + advice, err=True)


def print_json(result: Mapping[str, object]) -> None:
    typer.echo(json.dumps(result, allow_nan=False))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table. Its cells are plain text, even where a user's names look like rich's markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        *(Column(Text(printable(name))) for name in header),
        title=Text(printable(title)),
        title_justify="left",
        box=box.SIMPLE_HEAD,
    )
    for row in rows:
        table.add_row(
            *(Text(f"{cell:.1f}" if isinstance(cell, float) else printable(str(cell))) for cell in row)
        )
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
    """Yields a function that shows a run's progress, given its title, its closed rounds and a note.

    A terminal gets a bar for each title. Any other output gets a line whenever the note changes.
    """
    from rich.markup import escape

    with progress_bars() as bars:
        tasks: dict[str, TaskID] = {}
        said: dict[str, str] = {}

        def show(title: str, closed: int, note: str) -> None:
            if title not in tasks:
                tasks[title] = bars.add_task("", total=rounds)
            description = escape(printable(f"{title}: {note}" if note else title))
            bars.update(tasks[title], completed=closed, description=description)
            if note and note != said.get(title) and not bars.console.is_terminal:
                print_line(f"{title} {closed}/{rounds}: {note}", err=True)
            said[title] = note

        yield show


class _PrintableFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def show_logs(level: int = logging.INFO) -> None:
    """Sends our own packages' logs to standard error, and leaves other libraries' logs alone."""
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    for package in LOGGED_PACKAGES:
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(level)
