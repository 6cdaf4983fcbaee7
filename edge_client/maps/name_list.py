"""Reads a list of names from a spreadsheet: which columns hold what, and what each row says."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile
from pathlib import Path

from shared.errors import InputError
from shared.site.model import MAX_METRES
from shared.tables import Row, read_tables

# Each role's headings, in lower case and without spaces. Of those that a sheet has, the first counts.
_NAME = r"((place|room|location|station|other)?names?|alias(es)?|synonyms?|alsocalled|nom|nombre|bezeichnung)"
_HEADINGS = {
    "names": (_NAME + r"(\d*|en|de|fr|es|ru|zh)", "labels?", "place|room|location|station|poi|raum"),
    "waypoint": ("(waypoint|node|vertex|wp)(ids?|no|number|name)?", "id"),
    "x": ("(pos|position|pose|map)?x(pos|position|coord|coordinate)?",),
    "y": ("(pos|position|pose|map)?y(pos|position|coord|coordinate)?",),
    "floor": ("floor|level|storey|etage", "map(id)?"),
}
_UNIT = re.compile(r"\s*[(\[](?:in )?(.*)[)\]]$|[ _/](?:in )?(m|cm|mm|ft|px)$")
_METRES = {"": 1.0, "m": 1.0, "meters": 1.0, "metres": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_RULE = re.compile(r"[-=_\N{EN DASH}\N{EM DASH}]+|```\w*")
_ROWS_ABOVE_HEADING = 30


@dataclass(frozen=True)
class NameRow:
    number: int  # as a spreadsheet shows it
    names: tuple[str, ...]
    waypoint: str = ""  # as it is written
    position: tuple[float, float] | None = None  # metres
    floor: str = ""
    fault: str = ""  # why it cannot be used


@dataclass(frozen=True)
class _Columns:
    names: tuple[int, ...]
    waypoint: int | None = None
    x: int | None = None
    y: int | None = None
    floor: int | None = None
    units: tuple[str, str] = ("", "")
    width: int | None = None  # of the heading


def read_name_list(file: Path, is_waypoint: Callable[[str], bool]) -> list[NameRow]:
    """Returns the rows of every table that has headings, or else of the one that its cells explain best."""
    tables = list(map(_without_trimmings, read_tables(file)))
    found = [each for table in tables if (each := _under_headings(file, table))]
    if not found:
        readings = [reading for table in tables for reading in _without_headings(table, is_waypoint)]
        found = [max(readings, key=lambda reading: reading[0])[1]] if readings else []
    if not found:
        raise InputError(f"{file}: {_missing_headings(tables)}")
    if not (rows := [_read_row(row, columns) for columns, table in found for row in table]):
        raise InputError(f"{file}: has no rows beneath its headings")
    return rows


def _missing_headings(tables: list[list[Row]]) -> str:
    expected = "expected a column called name, and either one called waypoint or two called x and y"
    if (width := max((len(row.cells) for table in tables for row in table), default=0)) < 3:
        return expected
    return (
        f"{expected}; without those headings it is not clear what its {width} columns hold, "
        "so put them in a first row, and give any other column a heading of your own"
    )


def _without_trimmings(table: list[Row]) -> list[Row]:
    """Returns the table without rules, Markdown's fences, and a last row of totals."""
    rows = [row for row in table if not _RULE.fullmatch("".join(row.cells))]
    return rows[:-1] if rows and _TOTAL.fullmatch(rows[-1].cells[0]) else rows


def _under_headings(file: Path, table: list[Row]) -> tuple[_Columns, list[Row]] | None:
    for index, row in enumerate(table[:_ROWS_ABOVE_HEADING]):
        if columns := _columns(row):
            rows = table[index + 1 :]
            if rows and (unit := _unit_in(rows[0], columns)):
                columns, rows = replace(columns, units=(unit, unit)), rows[1:]
            if unknown := [unit for unit in columns.units if unit not in _METRES]:
                raise InputError(
                    f"{file}: row {row.number}: positions are in {unknown[0]!r:.40}; give them in metres"
                )
            return columns, rows
    return None


def _unit_in(row: Row, columns: _Columns) -> str:
    """Returns the unit that a row gives for x and y, if it is a row of units."""
    x, y = (row.cell(axis).strip("([])").lower() for axis in (columns.x, columns.y))
    return x if x == y and x.isalpha() and not any(map(row.cell, columns.names)) else ""


def _columns(heading: Row) -> _Columns | None:
    texts = [unicodedata.normalize("NFKC", cell).casefold() for cell in heading.cells]
    units = ["".join(found.groups("")) if (found := _UNIT.search(text)) else "" for text in texts]
    keys = [re.sub(r"[\W_]", "", _UNIT.sub("", text)) for text in texts]

    def find(role: str) -> list[int]:
        found = (
            [n for n, key in enumerate(keys) if re.fullmatch(pattern, key)] for pattern in _HEADINGS[role]
        )
        return next(filter(None, found), [])

    waypoint, x, y, floor = (next(iter(find(role)), None) for role in ("waypoint", "x", "y", "floor"))
    if not (names := tuple(find("names"))):
        return None
    if x is not None and y is not None:
        return _Columns(names, waypoint, x, y, floor, (units[x], units[y]), len(keys))
    return None if waypoint is None else _Columns(names, waypoint, floor=floor, width=len(keys))


def _without_headings(
    table: list[Row], is_waypoint: Callable[[str], bool]
) -> Iterator[tuple[int, tuple[_Columns, list[Row]]]]:
    """Yields the plain layouts that most rows fit, each with how many do."""
    table = list(dropwhile(lambda row: len(row.cells) == 1, table))  # titles
    width = max((len(row.cells) for row in table), default=0)
    fits: dict[_Columns, int] = {}
    if width == 2:
        for own, other in (0, 1), (1, 0):
            fits[_Columns((other,), own)] = sum(
                is_waypoint(row.cell(own)) and len(row.cells) == 2 for row in table
            )
    elif width == 3 and not {"x", "y"} <= {cell.casefold() for cell in table[0].cells}:  # Names are missing.
        for name, x in (0, 1), (2, 0):
            if any(_holds_ids(table, column, is_waypoint) for column in (x, x + 1)):
                continue  # It may as well be an id and some other number, such as a floor.
            rows = (_read_row(row, _Columns((name,), x=x, y=x + 1)) for row in table)
            fits[_Columns((name,), x=x, y=x + 1)] = sum(
                not row.fault and not is_waypoint(row.names[0]) for row in rows
            )
    yield from ((number, (columns, table)) for columns, number in fits.items() if 2 * number >= len(table))


def _holds_ids(table: list[Row], column: int, is_waypoint: Callable[[str], bool]) -> bool:
    return 2 * sum(is_waypoint(row.cell(column)) for row in table) > len(table)


def _read_row(row: Row, columns: _Columns) -> NameRow:
    parts = (" ".join(part.split()) for column in columns.names for part in row.cell(column).split(";"))
    read = NameRow(
        row.number, tuple(filter(None, parts)), row.cell(columns.waypoint), floor=row.cell(columns.floor)
    )
    cells = row.cell(columns.x), row.cell(columns.y)
    if columns.width and len(row.cells) > columns.width:
        return replace(
            read, fault="it has more cells than there are headings; put a name with a comma in quotes"
        )
    if not read.names:
        return replace(read, fault="it has no name")
    if _TOTAL.fullmatch(row.cells[0]) or _TOTAL.fullmatch(read.names[0]):
        return replace(read, fault="it is a row of totals")
    if not any(cells):
        return read if read.waypoint else replace(read, fault="it has neither a waypoint nor a position")
    try:
        x, y = map(_metres, "xy", cells, columns.units)
    except InputError as error:
        return replace(read, fault=str(error))
    return replace(read, position=(x, y))


def _metres(axis: str, cell: str, unit: str) -> float:
    text = (
        unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").removesuffix(unit or "m").strip()
    )
    if _METRES[unit] < 0.1 and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text):
        raise InputError(f"its {axis}, {cell!r}, could have a decimal mark or a mark of thousands")
    try:
        metres = float(text.replace(",", ".")) * _METRES[unit]
    except ValueError:
        metres = math.nan
    if not abs(metres) <= MAX_METRES:
        raise InputError(
            f"its {axis} is {f'{cell!r:.40}' if cell else 'empty'}, and not a number such as -1.5"
        )
    return metres
