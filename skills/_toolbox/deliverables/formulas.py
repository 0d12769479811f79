"""Keeps text as text in the workbooks that pandas writes, and marks the formulas that are meant."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

FORMULA_STARTS = ("=", "+", "-", "@", "{=")


class Formula:
    """A cell's value that is a real formula, such as `Formula("=SUM(B2:B9)")`."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str) or not text.startswith("=") or len(text) < 2:
            raise ValueError(f'{text!r} is not a formula. Begin it with "=", as in Formula("=SUM(B2:B9)").')
        self._text = text

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Formula({self._text!r})"


def keep_text_in_pandas() -> None:
    """Change `to_excel` so that only a `Formula` becomes a formula. The engines are not changed."""
    for module, name, guard in (
        ("_openpyxl", "OpenpyxlWriter", _for_openpyxl),
        ("_xlsxwriter", "XlsxWriter", _for_xlsxwriter),
    ):
        # A program may have installed a pandas that is laid out differently. It must still import.
        writer: Any = getattr(sys.modules.get(f"pandas.io.excel.{module}"), name, None)
        if hasattr(writer, "_write_cells"):
            writer._write_cells = _guarded(writer._write_cells, guard)


def _guarded(write: Callable[..., None], guard: Callable[..., Iterator[Any]]) -> Callable[..., None]:
    @functools.wraps(write)
    def write_cells(
        writer: Any,
        cells: Iterable[Any],
        sheet_name: str | None = None,
        startrow: int = 0,
        startcol: int = 0,
        *args: object,
        **kwargs: object,
    ) -> None:
        # The guard is a generator: it goes on after pandas has made the sheet, and after each written cell.
        guarded = guard(writer, writer._get_sheet_name(sheet_name), cells, startrow, startcol)
        write(writer, guarded, sheet_name, startrow, startcol, *args, **kwargs)

    return write_cells


def _for_openpyxl(writer: Any, title: str, cells: Iterable[Any], top: int, left: int) -> Iterator[Any]:
    # openpyxl renames a new sheet whose title differs from another's only by case.
    sheet = writer.book[title] if title in writer.book else writer.book.worksheets[-1]
    for cell in cells:
        yield cell
        if _looks_like_formula(cell.val):
            written = sheet.cell(top + cell.row + 1, left + cell.col + 1)
            if written.data_type in ("f", "s"):
                written.data_type, written.quotePrefix = "s", True  # it stays text when someone edits it


def _for_xlsxwriter(writer: Any, title: str, cells: Iterable[Any], top: int, left: int) -> Iterator[Any]:
    sheet = writer.book.get_worksheet_by_name(title)
    usual = sheet.strings_to_formulas
    try:
        for cell in cells:
            sheet.strings_to_formulas = not _looks_like_formula(cell.val)
            yield cell
    finally:
        sheet.strings_to_formulas = usual


def _looks_like_formula(value: object) -> bool:
    if isinstance(value, Formula | int | float) or not (text := str(value)).startswith(FORMULA_STARTS):
        return False
    if text.startswith("="):
        _explain_once()
    return True


@functools.cache
def _explain_once() -> None:
    print(
        'Note: to_excel wrote text that begins with "=" as text. For a formula of your own, use '
        'Formula("=A1+B1") from deliverables.workbook as the value.',
        file=sys.stderr,
    )
