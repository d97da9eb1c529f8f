"""Data that are not sequences: one column for each categorical factor."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from gaugewise.core.arrays import Codes
from gaugewise.core.errors import InputError, LimitError
from gaugewise.core.readers.numbers import refuse
from gaugewise.core.readers.table import TEXT, Cells, Table, is_blank
from gaugewise.core.space import MAX_LETTERS, SEPARATOR, Space

_MOST_LEVELS = 30
_BOOKKEEPING = ("", "row", "condition", "set", "replicate", "rep", "id")


def recognise_factors(table: Table, used: Collection[int]) -> list[int]:
    """The other columns that vary, if there are several and each repeats a few categories."""
    others = [i for i, name in enumerate(table.keys) if i not in used and name not in _BOOKKEEPING]
    levels = {column: len(_text(table, column).unique()) for column in others}
    varied = [column for column, count in levels.items() if count > 1]
    fit = len(varied) > 1 and max(levels.values()) <= min(_MOST_LEVELS, len(table) // 2)
    return varied if fit else []


def factor_space(table: Table, columns: list[int]) -> Space:
    return Space([_categories(table, c) for c in columns], [table.names[c] for c in columns])


def encode_factors(table: Table, columns: list[int], space: Space) -> Codes:
    codes = np.empty((len(table), space.length), np.int16)
    for site, column in enumerate(columns):
        cells = _text(table, column).dictionary_encode()
        indices = cells.indices.to_numpy()
        spellings = {name.casefold(): name for name in space.alphabets[site]}
        known = []
        for index, name in enumerate(cells.dictionary.to_pylist()):
            if name not in space.alphabets[site] and name.casefold() not in spellings:
                categories = ", ".join(space.alphabets[site])
                refuse(table, column, indices == index, f"but the categories are {categories}.")
            spelled = name if name in space.alphabets[site] else spellings[name.casefold()]
            known.append(space.code(site, spelled))
        codes[:, site] = np.array(known)[indices]
    return codes


def _text(table: Table, column: int) -> Cells:
    """The same accent can be one character or two, depending on where it was typed."""
    cells = table.text(column).dictionary_encode()
    names = [unicodedata.normalize("NFC", name) for name in cells.dictionary.to_pylist()]
    return pa.array(names, TEXT).take(cells.indices)


def _categories(table: Table, column: int) -> list[str]:
    text = _text(table, column)
    if (blank := is_blank(text)).any():
        refuse(table, column, blank, "but every row needs a category.")
    counts = text.value_counts()
    if len(counts) > MAX_LETTERS:
        raise LimitError(
            f"The factor {table.names[column]!r} has {len(counts):,} categories; "
            f"the limit is {MAX_LETTERS:,}."
        )
    spellings: dict[str, str] = {}
    for entry in sorted(counts.to_pylist(), key=lambda entry: -entry["counts"]):
        name = entry["values"]
        if SEPARATOR in name:
            raise InputError(f"The category {name!r} holds {SEPARATOR}, which separates factors.")
        # Case tells genotypes apart (AA, Aa, aa), but Low and low are one word.
        is_word = len(name) > 2 and len(set(name.casefold())) > (len(name) + 1) // 2
        first = spellings.setdefault(name.casefold() if is_word else f" {name}", name)
        if first != name:
            table.notes.append(f"Read {name!r} as {first!r} in {table.names[column]!r}.")
    try:
        return sorted(spellings.values(), key=float)
    except ValueError:
        return sorted(spellings.values(), key=lambda name: (name.casefold(), name))
