"""Writes tables as a formatted workbook in which no text can become a formula."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from deliverables import look
from deliverables.command import InputError, prepare
from deliverables.formulas import Formula

__all__ = ["Formula", "write_workbook"]

MAX_ROWS = 1_048_575  # Excel's own limit, less the header


def write_workbook(
    file: str | Path, sheets: Mapping[str, pd.DataFrame], formats: Mapping[str, str] | None = None
) -> None:
    """Write one sheet for each table.

    `formats` gives Excel number formats by column, such as {"Share": "0.0%"}. Only a value that is a
    `Formula` becomes a formula.
    """
    prepare(Path(file), ".xlsx")
    book = openpyxl.Workbook(write_only=True)
    for title, frame in sheets.items():
        if len(frame) > MAX_ROWS:
            raise InputError(f"sheet {title!r} has more rows than Excel holds. Summarise it, or split it.")
        sheet = book.create_sheet(title.translate(str.maketrans("\\/*?:[]", "_______"))[:31])
        # An index of labels is data. One of bare row numbers is not.
        labelled = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
        _fill(sheet, frame.reset_index() if labelled else frame, formats or {})
    book.save(file)


def _fill(sheet: Any, frame: pd.DataFrame, formats: Mapping[str, str]) -> None:
    names = [
        " / ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name) for name in frame
    ]
    header, styles = [_cell(sheet, name, "General") for name in names], []
    for index, (name, cell) in enumerate(zip(names, header, strict=True)):
        column = frame.iloc[:, index].dropna()
        styles.append(formats.get(name) or _format(column))
        numeric = pd.api.types.is_numeric_dtype(column)
        cell.font, cell.fill = Font(bold=True, color=look.WHITE), PatternFill("solid", fgColor=look.DEEP)
        cell.alignment = Alignment("right" if numeric else "left")
        texts = [name, *(f"{value:,.2f}" if numeric else str(value) for value in column.head(500))]
        sheet.column_dimensions[get_column_letter(index + 1)].width = min(60, max(map(look.width, texts)) + 4)
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(names) or 1)}{len(frame) + 1}"
    sheet.append(header)
    for row in frame.itertuples(index=False):
        sheet.append([_cell(sheet, value, style) for value, style in zip(row, styles, strict=True)])


def _format(column: "pd.Series[Any]") -> str:
    if pd.api.types.is_datetime64_any_dtype(column):
        return "yyyy-mm-dd" if (column == column.dt.normalize()).all() else "yyyy-mm-dd hh:mm:ss"
    if pd.api.types.is_float_dtype(column):
        return "#,##0.00" if column.abs().max() >= 1 else "0.0000"
    return "#,##0" if pd.api.types.is_integer_dtype(column) and (column.abs() > 9999).any() else "General"


def _cell(sheet: Any, value: Any, style: str) -> Any:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, Formula):
        cell = WriteOnlyCell(sheet, str(value))
        cell.number_format = style
        return cell
    long_id = pd.api.types.is_integer(value) and abs(value) >= 10**15  # Excel would round it
    if isinstance(value, str | pd.Period | pd.Interval) or long_id or not pd.api.types.is_scalar(value):
        cell = WriteOnlyCell(sheet, look.CONTROLS.sub("", str(value)))
        cell.data_type, cell.number_format = "s", "@"  # "@" keeps it text when someone edits it, too
        return cell
    cell = WriteOnlyCell(sheet, value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value)
    if style != "General":
        cell.number_format = style
    return cell
