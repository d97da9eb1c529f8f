"""Turning a file or a Python object into a `Table`."""

from __future__ import annotations

import os
import zipfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gaugewise.core.errors import InputError
from gaugewise.core.readers.delimited import read_delimited
from gaugewise.core.readers.header import HEAD_ROWS, Known, find_header, table_of_records
from gaugewise.core.readers.table import TEXT, Cells, Table, check_size, quoted
from gaugewise.core.readers.text import fasta_records, is_fasta, read_utf8, require_room
from gaugewise.core.space import SEPARATOR

type Source = Any
"""A path, a DataFrame, a dict of columns, or plain lists."""

_PLAIN_NAMES = ("sequence", "y", "y_var")


def load_table(source: Source, known: Known, sheet: str | None = None) -> Table:
    if isinstance(source, str | os.PathLike):
        table = _from_file(Path(source).expanduser(), known, sheet)
    elif hasattr(source, "iloc"):
        table = _from_frame(source)
    elif isinstance(source, Mapping):
        table = _from_columns(source.items())
    elif isinstance(source, Iterable):
        table = _from_lists(list(source))
    else:
        raise InputError(
            f"Give a path, a DataFrame, a dict of columns or lists, not {type(source).__name__}."
        )
    if not len(table):
        raise InputError("The table is empty: it has no rows of data.")
    return table


def _from_file(path: Path, known: Known, sheet: str | None) -> Table:
    if not os.path.exists(path) or path.is_dir():
        fault = "it is a folder" if os.path.isdir(path) else "there is no such file"
        raise InputError(f"Cannot read {path}: {fault}.")
    if path.suffix.lower() in (".parquet", ".pq"):
        return _from_parquet(path)
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _from_workbook(path, known, sheet)
    data = read_utf8(path)
    if not is_fasta(data):
        return read_delimited(data, known)
    records = fasta_records(data.decode())
    lines = np.array(list(records))
    return Table(["sequence"], [pa.array(records.values(), TEXT)], lines, "the record at line")


def _from_parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(file.metadata.num_rows, file.metadata.num_columns)
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            require_room(sum(group.total_byte_size for group in groups), path)
            cells = file.read(use_threads=False)
            cells.validate(full=True)
            names = ["" if name == "__index_level_0__" else name for name in cells.column_names]
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    return _from_columns(zip(names, (c.combine_chunks() for c in cells.columns), strict=True))


def _from_workbook(path: Path, known: Known, sheet: str | None) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_room(sum(part.file_size for part in archive.infolist()), path)
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(f"{path} has no sheet {sheet!r}, only {quoted(book.sheet_names)}.")
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in (book.sheet_names if sheet is None else [sheet])
            }
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, OSError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}") from None

    def records(rows: list[Any]) -> Any:
        return ((number, list(map(_cell_text, row))) for number, row in enumerate(rows, 1))

    headers = {
        name: header
        for name, rows in sheets.items()
        if (header := find_header(list(records(rows[:HEAD_ROWS])), known))
    }
    if not headers:
        raise InputError("The table is empty: the workbook has no header and no rows.")
    tables = [name for name, header in headers.items() if header.n_known > 1] or list(headers)
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables in the sheets {quoted(tables)}. Name one with --sheet."
        )
    table = table_of_records(headers[tables[0]], records(sheets[tables[0]]), "row")
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {tables[0]!r}.")
    return table


def _from_frame(frame: Any) -> Table:
    frame = frame.to_frame("y" if frame.name is None else frame.name) if frame.ndim == 1 else frame
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    index = [(level.name or "", level) for level in levels if level.name or level.dtype.kind != "i"]
    index = [(name, level) for name, level in index if not name or name not in frame.columns]
    if frame.columns.nlevels != 2:
        return _from_columns([*index, *frame.items()])
    table = _from_columns([*index, *((name, cells) for (_, name), cells in frame.items())])
    return replace(table, groups=[""] * len(index) + [str(group) for group, _ in frame.columns])


def _from_lists(items: list[Any]) -> Table:
    """Sequences alone, rows with or without a header, or the columns sequence, y and y_var."""
    if not any(map(_is_list, items)):
        if items and all(isinstance(item, Mapping) for item in items):
            names = dict.fromkeys(name for item in items for name in item)
            return _from_columns((name, [item.get(name) for item in items]) for name in names)
        return _from_columns([("sequence", items)])
    rows = [list(item) if _is_list(item) else [item] for item in items]
    is_text = [[isinstance(cell, str) or _is_list(cell) for cell in row] for row in rows[:2]]
    if 2 <= len(rows) <= 3 and all(is_text[0]) and not any(is_text[1]):
        return _from_columns(zip(_PLAIN_NAMES, rows, strict=False))
    if all(isinstance(cell, str) for row in rows for cell in row) and "sequence" not in rows[0]:
        return _from_columns([("sequence", rows)])  # Each sequence is a list of categories.
    header = rows.pop(0) if all(isinstance(cell, str) for cell in rows[0]) else None
    width = len(header or rows[0] if rows else ())
    for number, row in enumerate(rows, 1):
        if len(row) != width or not (header or width <= len(_PLAIN_NAMES)):
            raise InputError(
                f"Row {number} has {len(row)} values. Give rows of sequence, y and perhaps y_var, "
                "or a header and rows of its length."
            )
    return _from_columns(zip(header or _PLAIN_NAMES, zip(*rows, strict=True), strict=False))


def _from_columns(named: Iterable[tuple[Any, Any]]) -> Table:
    names, columns = [], []
    for name, values in named:
        if not _is_list(values):
            raise InputError(f"The column {name!r} is {values!r}, not a list of values.")
        names.append(str(name).strip())
        columns.append(_as_cells(values))
        if len(columns[-1]) != len(columns[0]):
            raise InputError(
                f"The column {name!r} has {len(columns[-1]):,} values, "
                f"but {names[0]!r} has {len(columns[0]):,}."
            )
    count = len(columns[0]) if columns else 0
    check_size(count, len(columns), 0)
    table = Table(names, columns, np.arange(count) + 1)
    return table if len(columns) == 1 else table.without_blank_rows()


def _as_cells(values: Any) -> Cells:
    """Numbers stay numbers. Anything else becomes text."""
    values = values if hasattr(values, "__len__") else list(values)
    try:
        cells = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
        cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
        if pa.types.is_floating(cells.type):
            return cells.cast(pa.float64())
        if pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
            return cells
        return cells.cast(TEXT)
    except (pa.ArrowException, OverflowError, TypeError):
        items = values.to_pylist() if isinstance(values, pa.Array) else values
        return pa.array(map(_cell_text, items), TEXT)


def _cell_text(value: Any) -> str:
    if _is_list(value):
        return SEPARATOR.join(map(_cell_text, value))
    if isinstance(value, float):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
