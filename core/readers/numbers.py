"""Numbers as people write them: with a decimal comma, marks between thousands, or as NA."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from gaugewise.core.arrays import Floats, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.readers.table import TEXT, Cells, Table, as_mask, contains, is_missing, quoted

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_SPACES = "[ '\u00a0\u202f\u2019]"
_OTHER = {".": ",", ",": "."}


def with_numbers(
    table: Table, values: Collection[int], counts: Collection[int], decimal: str | None
) -> Table:
    """The table with these columns as floats, which are NaN where a cell is missing."""
    parsed, texts = {}, {}
    for column in (*values, *counts):
        cells = table.cells(column)
        # A count of 1.234 may be over a thousand, so counts with a point get a closer look.
        doubtful = cells.type == TEXT and (
            decimal == "comma" or (column in counts and contains(cells, ".").any())
        )
        if doubtful or (plain := _cast(cells)) is None:
            text = table.text(column)
            texts[column] = pc.if_else(pa.array(is_missing(text)), None, text)
        else:
            parsed[column] = plain
    if any(contains(text, ",").any() or column in counts for column, text in texts.items()):
        # The columns that read with a point bear on which mark the table uses, too.
        texts |= {c: table.text(c) for c in parsed if table.columns[c].type == TEXT}
        mark = _decimal_mark(table, texts, counts, decimal)
    else:
        mark = "," if decimal == "comma" else "."
    if mark == ",":
        table.notes.append("Read numbers with a decimal comma.")
    for column, text in texts.items():
        if mark == "," or column not in parsed:
            trusted = decimal is not None or column in counts
            parsed[column] = _parse(table, column, text, mark, trusted)
    return replace(table, columns=[parsed.get(i, cells) for i, cells in enumerate(table.columns)])


def floats(table: Table, column: int) -> Floats:
    """A column that `with_numbers` has read."""
    return table.columns[column].to_numpy(zero_copy_only=False)


def refuse(table: Table, column: int, rows: Mask, fault: str) -> NoReturn:
    """Raise an error that names the first of `rows` and its cell."""
    at = int(rows.argmax())
    value = quoted([table.text(column)[at].as_py()])
    raise InputError(f"{table.names[column]} in {table.row_name(at)} is {value}, {fault}")


def _cast(cells: Cells) -> Cells | None:
    try:
        cells[:100].cast(pa.float64(), safe=False)  # Arrow is slow to fail on every cell.
        return cells.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        return None


def _decimal_mark(
    table: Table, texts: dict[int, Cells], counts: Collection[int], decimal: str | None
) -> str:
    if decimal is not None:
        return "," if decimal == "comma" else "."
    for mark in ",.":
        for text in texts.values():
            if contains(text, mark).any():
                is_decimal = _matches(text, rf"\d*[{mark}]\d+([eE][-+]?\d+)?$")
                if (is_decimal & ~_matches(text, _grouped(mark))).any():
                    return _commoner_mark(texts, mark)
    if table.separator == ";" and any(contains(text, ",").any() for text in texts.values()):
        return ","
    for column, text in texts.items():
        rows = _matches(text, _either_way("[.,]" if column in counts else ","))
        if rows.any():
            _refuse_ambiguous(table, column, rows)
    return "."


def _commoner_mark(texts: dict[int, Cells], found: str) -> str:
    """One slip of the hand should be blamed, and not the many cells that disagree with it."""
    if found == "." or not any(contains(text, ".").any() for text in texts.values()):
        return found
    uses = {
        mark: sum((contains(t, mark) & ~_matches(t, _grouped(mark))).sum() for t in texts.values())
        for mark in ",."
    }
    return max(uses, key=uses.__getitem__)


def _parse(table: Table, column: int, text: Cells, mark: str, trusted: bool) -> Cells:
    other = _OTHER[mark]
    has_other = contains(text, other)
    if not has_other.any() and (plain := _cast(_with_point(text, mark))) is not None:
        return plain
    text = pc.replace_substring(text, "\u2212", "-")
    if not trusted and (rows := _matches(text, _either_way(f"[{other}]"))).any():
        _refuse_ambiguous(table, column, rows)
    grouped = _matches(text, _grouped(other)) | _matches(text, _grouped_by(_SPACES, mark))
    bare = pc.replace_substring_regex(text, f"[{other}]|{_SPACES}", "")
    text = _with_point(pc.if_else(pa.array(grouped), bare, text), mark)
    missing = as_mask(text.is_null()) | is_missing(text)
    if (bad := ~missing & ~_matches(text, _NUMBER) | has_other & ~grouped).any():
        mixed = f" with {mark!r} as the decimal mark" if has_other[bad.argmax()] else ""
        refuse(table, column, bad, f"which is not a number{mixed}.")
    return pc.if_else(pa.array(missing), None, text).cast(pa.float64())


def _refuse_ambiguous(table: Table, column: int, rows: Mask) -> NoReturn:
    advice = "Say which mark is the decimal one with --decimal point or --decimal comma."
    refuse(table, column, rows, f"where the mark may stand for thousands or decimals. {advice}")


def _with_point(text: Cells, mark: str) -> Cells:
    return text if mark == "." else pc.replace_substring(text, mark, ".")


def _grouped(mark: str) -> str:
    """Numbers in which `mark` could stand between thousands."""
    return _grouped_by(f"[{mark}]", _OTHER[mark])


def _grouped_by(between: str, decimal: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}({between}\d{{3}})+([{decimal}]\d*)?$"


def _either_way(mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}{mark}\d{{3}}$"


def _matches(text: Cells, pattern: str) -> Mask:
    return as_mask(pc.match_substring_regex(text, pattern))
