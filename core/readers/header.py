"""Finding the row of column names below any title, and building a table from the rows under it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gaugewise.core.errors import InputError
from gaugewise.core.readers.table import TEXT, Cells, Table, counted, key, quoted
from gaugewise.core.space import PROTEIN

HEAD_ROWS = 100
"""The header must stand within this many rows of the top."""
_NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?\s*", re.IGNORECASE)
_NOT_A_NAME = re.compile(rf"[{PROTEIN}]*|.*[,;\t].*")
"""Alone on a line: a peptide such as SEQ, or a row that some other separator splits."""

type Record = tuple[int, list[str]]
"""The number of a line, and its cells."""
type Known = Callable[[str], bool]
"""Whether a column's key means something to the reader."""


@dataclass(frozen=True)
class Header:
    names: list[str]
    line: int
    """0 where the table has no header."""
    groups: list[str]
    skipped: int
    n_known: int
    fits: bool
    """Whether the rows below have as many cells."""
    above_numbers: bool

    @property
    def rank(self) -> tuple[int, bool, bool, int]:
        return self.n_known, self.fits, self.above_numbers, -self.skipped

    def table(self, columns: list[Cells], lines: Iterable[int], unit: str) -> Table:
        numbers = lines if isinstance(lines, np.ndarray) else np.fromiter(lines, np.int64)
        table = Table(self.names, columns, numbers, unit, self.groups)
        if self.skipped:
            table.notes.append(f"Skipped {counted(self.skipped, unit)} above the header.")
        return table.without_blank_rows()


def find_header(head: Sequence[Record], known: Known) -> Header | None:
    """The row that has the most known names. Failing that, the first above a row of numbers."""
    filled = [(line, cells) for line, cells in head if "".join(cells).strip()]
    if not filled:
        return None
    rows = [cells for _, cells in filled]
    numeric = [any(map(_NUMBER.fullmatch, cells)) for cells in rows] + [False]
    candidates = []
    for at, (line, cells) in enumerate(filled):
        names = [cell.strip() for cell in cells]
        below = rows[at + 1 : at + 11]
        starts = [row[0] for row in below if len(row) == len(names) + 1]
        if len(names) > 1 and starts[:2] == ["1", "2"]:
            names = ["row", *names]  # R numbers the rows and gives that column no name.
        is_like_previous = at > 0 and len(rows[at - 1][0].strip()) == len(names[0])
        alone = names[0].upper() if is_like_previous else names[0]
        is_data = len(names) == 1 and _NOT_A_NAME.fullmatch(alone)
        n_known = 0 if is_data else sum(map(known, set(map(key, names))))
        fits = 2 * sum(len(row) == len(names) for row in below) > len(below)
        groups = rows[at - 1] if at and len(rows[at - 1]) == len(names) else []
        candidates.append(Header(names, line, groups, at, n_known, fits, numeric[at + 1]))
    best = max(candidates, key=lambda header: header.rank)
    if not best.n_known and (len(best.names) == 1 or numeric[best.skipped]):
        names = [f"column {index + 1}" for index in range(len(best.names))]
        return replace(best, names=names, line=0, groups=[], skipped=0)
    return best


def table_of_records(header: Header, records: Iterable[Record], unit: str) -> Table:
    """The records below the header. A row may stop early, but never run past the last name."""
    width = len(header.names)
    lines: list[int] = []
    flat: list[str] = []
    shortest = None
    for line, cells in records:
        if line <= header.line:
            continue
        if len(cells) != width or width == 1:
            if not "".join(cells).strip() or cells[0].startswith("#"):
                continue
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{unit.capitalize()} {line} has {len(cells)} cells, but the header has "
                    f"{width}: {quoted(cells)}. A cell that holds the separator, such as a number "
                    "with a decimal comma, needs quotes around it."
                )
            if len(cells) < (shortest[0] if shortest else width):
                shortest = len(cells), line
            cells = (cells + [""] * width)[:width]
        lines.append(line)
        flat += cells
    columns = [pa.array(flat[column::width], TEXT) for column in range(width)]
    return replace(header.table(columns, lines, unit), shortest=shortest)
