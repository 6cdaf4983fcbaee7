"""Reads the cells of a spreadsheet: an Excel workbook, or text with any of the usual separators."""

import csv
import io
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from shared.errors import InputError, require_extra
from shared.reading import MAX_TEXT_BYTES, MIB, read_text

MAX_ROWS = 100_000
MAX_COLUMNS = 200  # Any further ones are passed over.
_MAX_WORKBOOK_BYTES = 4 * MAX_TEXT_BYTES  # unzipped


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return "" if column is None or column >= len(self.cells) else self.cells[column]


def read_tables(path: Path) -> Iterator[list[Row]]:
    """Yields the tables that a file may hold, without their empty rows, for the caller to choose from.

    A workbook gives each visible sheet, and text gives one table for each separator.
    """
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as an Excel workbook (.xlsx) or as CSV")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        yield from _sheets(path)
        return
    text = read_text(path).replace("\0", "")
    for separator in [each for each in "\t,;" if each in text] or ",":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            yield _rows(path, reader)
        except csv.Error as error:
            raise InputError(
                f"{path}: line {reader.line_num}: {error}; a quotation mark may be missing"
            ) from None


def _sheets(path: Path) -> list[list[Row]]:
    require_extra("site", "openpyxl")
    import openpyxl

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions, which we do not read
            if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > _MAX_WORKBOOK_BYTES:
                raise InputError(f"{path}: holds more than the limit of {_MAX_WORKBOOK_BYTES // MIB} MiB")
            tables = []
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs state wrong ones.
                    tables.append(_rows(path, sheet.iter_rows(values_only=True)))
            return tables
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of zip and XML through
        cause = getattr(error, "strerror", None) or "it is damaged, has a password, or is no Excel workbook"
        raise InputError(f"{path}: cannot be read: {cause}") from None


def _rows(path: Path, lines: Iterable[Iterable[object]]) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        cells = [unicodedata.normalize("NFC", "" if cell is None else str(cell)).strip() for cell in line]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells[:MAX_COLUMNS]))
        if len(rows) > MAX_ROWS:
            raise InputError(f"{path}: has more than the limit of {MAX_ROWS:,} rows")
    return rows
