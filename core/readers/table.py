"""A table as it was found: named columns of cells, and where each row came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gaugewise.core.arrays import Ints, Mask
from gaugewise.core.errors import InputError, LimitError
from gaugewise.core.limits import require_memory

MAX_ROWS = 20_000_000
MAX_COLUMNS = 25_000
TEXT = pa.large_string()
_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "."]

type Cells = pa.Array


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are known by their index, since names can be empty or repeated."""

    names: list[str]
    columns: list[Cells]
    lines: Ints
    """For each row, its number in the source."""
    unit: str = "row"
    groups: Sequence[str] = ()
    """The cells above the names, where the header has two rows."""
    separator: str | None = None
    shortest: tuple[int, int] | None = None
    """The fewest cells that a row has, and its line. Columns past them cannot be trusted."""
    notes: list[str] = field(default_factory=list)
    """What has been done so far. Tables derived from this one add to the same list."""

    def __len__(self) -> int:
        return len(self.lines)

    def row_name(self, index: int) -> str:
        return f"{self.unit} {self.lines[index]}"

    @cached_property
    def keys(self) -> list[str]:
        return [key(name) for name in self.names]

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self.keys):
            columns.setdefault(name, []).append(column)
        return columns

    def find(self, *names: str) -> int | None:
        """The column with the first of these names that the table has, in any spelling."""
        for name in names:
            found = self._by_key.get(key(name), [])
            if len(found) > 1:
                found = [i for i in found if self.names[i] == name] or found
            if len(found) > 1:
                raise InputError(f"{len(found)} columns are called {name!r}. Rename all but one.")
            if found:
                return found[0]
        return None

    def require(self, name: str) -> int:
        if (column := self.find(str(name))) is None:
            raise InputError(f"There is no column {name!r}. {self.listing}")
        return column

    @property
    def listing(self) -> str:
        return f"The columns are {quoted(self.names, 60)}."

    def cells(self, column: int) -> Cells:
        if self.shortest and column >= self.shortest[0]:
            raise InputError(
                f"{self.unit.capitalize()} {self.shortest[1]} is cut short: "
                f"it has no cell for the column {self.names[column]!r}."
            )
        return self.columns[column]

    def text(self, column: int) -> Cells:
        """A column as text without padding, where a missing cell is empty."""
        return as_text(self.cells(column))

    def take(self, keep: Mask) -> Table:
        if keep.all():
            return self
        chosen = pa.array(keep)
        columns = [cells.filter(chosen) for cells in self.columns]
        return replace(self, columns=columns, lines=self.lines[keep])

    def without(self, rows: Mask, reason: str) -> Table:
        """The other rows. Every row that is left out passes through here, and so is counted."""
        if rows.any():
            first = self.row_name(int(rows.argmax()))
            self.notes.append(f"Left out {counted(rows.sum())} {reason}, starting at {first}.")
        return self.take(~rows)

    def without_blank_rows(self) -> Table:
        blank = np.ones(len(self), bool)
        for cells in self.columns:
            if blank.all():
                blank = is_blank(as_text(cells))
            elif blank.any():
                blank[blank] = is_blank(as_text(cells.filter(blank)))
        return self.take(~blank)


def key(name: str) -> str:
    """A column's name without case, spaces, punctuation or MaveDB's namespace."""
    return re.sub(r"^(scores|counts)\.|[\W_]", "", name.casefold()) or name


def as_text(cells: Cells) -> Cells:
    text = cells.cast(TEXT)
    text = text.fill_null("") if text.null_count else text
    is_bare = as_bytes(text).view(np.int8).min(initial=127) > ord(" ")
    return text if is_bare else pc.utf8_trim_whitespace(text)


def as_bytes(text: Cells) -> NDArray[np.uint8]:
    """The cells' bytes laid end to end, without a copy."""
    if not len(text):
        return np.empty(0, np.uint8)
    _, offsets, chars = text.buffers()
    ends = np.frombuffer(offsets, np.int64)
    return np.frombuffer(chars or b"", np.uint8)[ends[text.offset] : ends[text.offset + len(text)]]


def occurs(text: Cells, character: str) -> bool:
    """Whether any cell has this ASCII character. Far quicker than asking which cells do."""
    chars, step = as_bytes(text), 1 << 18
    return any((chars[i : i + step] == ord(character)).any() for i in range(0, len(chars), step))


def contains(text: Cells, character: str) -> Mask:
    if not occurs(text, character):
        return np.zeros(len(text), bool)
    return as_mask(pc.match_substring(text, character))


def as_mask(flags: Cells) -> Mask:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def as_list(text: Cells) -> list[str]:
    return text.to_numpy(zero_copy_only=False).tolist()


def is_blank(text: Cells) -> Mask:
    return lengths(text) == 0


def lengths(text: Cells) -> Ints:
    sizes = pc.binary_length(text)
    return (sizes.fill_null(0) if sizes.null_count else sizes).to_numpy()


def is_among(text: Cells, words: Sequence[str]) -> Mask:
    rows = lengths(text) <= max(map(len, words))
    rows[rows] = as_mask(pc.is_in(pc.ascii_lower(text.filter(rows)), pa.array(words, TEXT)))
    return rows


def is_missing(text: Cells) -> Mask:
    """Cells that say there is no value. Not for sequences, among which NA is a dipeptide."""
    return is_among(text, _MISSING)


def joined(parts: Sequence[Cells], separator: str) -> Cells:
    return pc.binary_join_element_wise(*parts, pa.scalar(separator, TEXT))


def check_size(n_rows: int, n_columns: int, bytes_per_cell: int = 16) -> None:
    for count, limit, noun in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise LimitError(f"The table has {count:,} {noun}; the limit is {limit:,}.")
    require_memory(
        n_rows * n_columns * bytes_per_cell,
        f"A table of {n_rows:,} rows and {n_columns:,} columns",
        "Remove the columns or rows that are not needed.",
    )


def counted(count: int | np.integer, noun: str = "row") -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(values: Iterable[str], most: int = 12) -> str:
    """Values for a message, cut short where they are many or long."""
    every = list(values)
    shown = ", ".join(repr(v if len(v) <= 60 else f"{v[:57]}...") for v in every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most:,} more"
