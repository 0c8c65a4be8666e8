"""Pairs in a workbook, such as an `.xlsx` file."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grape_cli.core.errors import GrapeError, import_extra
from grape_cli.core.files import read_bytes
from grape_cli.data.examples import Fields
from grape_cli.data.readers.tables import Record, Row, find_header_index, select_pairs


class _ConvertedCell(str):
    """A date, time or Boolean. The workbook does not store the text that it was typed as."""


def read_workbook(path: Path, fields: Fields) -> Iterator[Record]:
    """Read the only sheet that has data or, of several, the only one that has the header."""
    sheets = _read_sheets(path)
    names = [name for name, rows in sheets.items() if find_header_index(rows, fields) is not None]
    if len(names := names or list(sheets)) > 1:
        raise GrapeError(
            f"{path}: the sheets {', '.join(map(repr, names))} all have data. Exactly one of them "
            f"must have the columns {fields[0]!r} and {fields[1]!r}."
        )
    for origin, cells in select_pairs(path, sheets[names[0]] if names else [], fields):
        for cell in cells:
            if isinstance(cell, _ConvertedCell):
                raise GrapeError(
                    f"{origin}: the cell {cell} is stored as a date, time or Boolean, so its "
                    "spelling is lost. Format the column as Text, and enter the value again."
                )
        yield origin, cells


def _read_sheets(path: Path) -> dict[str, list[Row]]:
    """Return the non-blank rows of each visible sheet that has any."""
    calamine = import_extra("python_calamine", "tables")
    try:
        workbook = calamine.load_workbook(io.BytesIO(read_bytes(path)))
        visible_sheets = {
            sheet.name: workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
            for sheet in workbook.sheets_metadata
            if sheet.visible == calamine.SheetVisibleEnum.Visible
        }
        tables = {name: x.to_python(skip_empty_area=False) for name, x in visible_sheets.items()}
    except calamine.CalamineError as error:
        raise GrapeError(f"{path}: not a readable workbook ({error})") from error
    sheets = {}
    for name, table in tables.items():
        rows = [(number, [*map(_format_cell, row)]) for number, row in enumerate(table, 1)]
        if rows := [row for row in rows if any(map(str.strip, row[1]))]:
            used_columns = [
                index for index in range(len(table[0])) if any(row[index] for _, row in rows)
            ]
            sheets[name] = [(number, [row[i] for i in used_columns]) for number, row in rows]
    return sheets


def _format_cell(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    # A spreadsheet displays 15 significant digits.
    return f"{value:.15g}" if type(value) in (int, float) else _ConvertedCell(value)
