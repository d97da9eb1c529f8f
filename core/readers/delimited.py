"""Tables of text, with tabs, commas, semicolons or spaces between the cells."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gaugewise.core.errors import InputError
from gaugewise.core.limits import thread_count
from gaugewise.core.readers.header import (
    HEAD_ROWS,
    Header,
    Known,
    Record,
    find_header,
    table_of_records,
)
from gaugewise.core.readers.table import TEXT, Table, check_size

_ALIGNED = "  "
"""Stands for any run of spaces. One space is tried first, since DiMSum leaves cells empty."""
_SEPARATORS = ("\t", ",", ";", " ", _ALIGNED)
_BLOCK = 1 << 20
_BYTES_PER_STRING = 80


def read_delimited(data: bytes, known: Known) -> Table:
    chars = np.frombuffer(data, np.uint8)
    blocks = (chars[start : start + _BLOCK] for start in range(0, len(chars), _BLOCK))
    n_lines = sum(int(np.count_nonzero(block == ord("\n"))) for block in blocks)
    n_lines += not data.endswith(b"\n")
    head = data[:_BLOCK].split(b"\n", HEAD_ROWS)[:HEAD_ROWS]
    separator, header = _find_layout([line.decode(errors="ignore") for line in head], known)
    check_size(n_lines - header.line, len(header.names))
    start = min(len(data), sum(len(line) + 1 for line in head[: header.line]))
    if len(header.names) == 1 and b'"' in data:
        # An empty list of mutations is written "", which must not pass for a blank line.
        data = data[:start] + re.sub(b'(?m)^""$', b"WT", data[start:])
    table = _read_regular(data, start, n_lines, separator, header)
    if table is None:
        check_size(n_lines - header.line, len(header.names), _BYTES_PER_STRING)
        records = _records(data[start:].decode(), separator, header.line)
        table = table_of_records(header, records, "line")
    if table.shortest and separator in (" ", _ALIGNED):
        table.cells(table.shortest[0])  # Any of its cells could be the absent one, so refuse.
    return replace(table, separator=separator)


def _find_layout(head: list[str], known: Known) -> tuple[str, Header]:
    layouts = []
    absent = [mark for mark in _SEPARATORS if not any(mark[0] in line for line in head)]
    for separator in (mark for mark in _SEPARATORS if mark not in absent[1:]):  # They read alike.
        records = [(number, _cells(line, separator)) for number, line in enumerate(head, 1)]
        if (header := find_header(records, known)) is None:
            continue
        # A title splits into words too, so spaces must also explain the rows below.
        is_prose = not header.fits or re.search("[,;]", "".join(header.names))
        is_aligned = separator == " " and "" in header.names[1:-1]
        if " " not in separator or not (is_prose or is_aligned):
            layouts.append((separator, header))
    if not layouts:
        raise InputError("The table is empty: the file has no header and no rows.")
    return max(layouts, key=lambda layout: layout[1].rank)


def _cells(line: str, separator: str) -> list[str]:
    """One line by itself, so that a stray quote in a title cannot swallow the header."""
    try:
        return next(_records(line, separator, 0, strict=False), (0, []))[1]
    except InputError:
        return [line]


def _records(text: str, separator: str, above: int, strict: bool = True) -> Iterator[Record]:
    lines: Iterator[str] = io.StringIO(text)
    if separator == _ALIGNED:
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(
        lines, delimiter=separator[0], skipinitialspace=separator != " ", strict=strict
    )
    line = above + 1
    try:
        for cells in reader:
            yield line, cells
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"Line {line} cannot be split into cells ({error}). Look for an unclosed quote."
        ) from None


def _read_regular(
    data: bytes, start: int, n_lines: int, separator: str, header: Header
) -> Table | None:
    """Read at Arrow's speed, if each line from `start` is one full row. Otherwise give None."""
    has_padded_quotes = b'"' in data and separator != " " and f'{separator} "'.encode() in data
    mark = data.find(b"#", start)
    has_comments = mark == start or (mark > 0 and data.find(b"\n#", start) >= 0)
    if separator == _ALIGNED or has_padded_quotes or has_comments:
        return None
    names = [str(index) for index in range(len(header.names))]
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(data)[start:],
            pyarrow.csv.ReadOptions(column_names=names, use_threads=thread_count() > 1),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    lines = np.arange(header.line + 1, n_lines + 1)
    if len(cells) != len(lines):
        return None
    return header.table([column.combine_chunks() for column in cells.columns], lines, "line")
