"""From sequences or factors to a space and codes, with the rule for stops and gaps."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from gaugewise.core.arrays import Codes, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.measurements import encode_sequences
from gaugewise.core.readers.factors import encode_factors, factor_space
from gaugewise.core.readers.formats import Format
from gaugewise.core.readers.mutation_lists import require_room_for_codes
from gaugewise.core.readers.numbers import refuse
from gaugewise.core.readers.options import Options, listed
from gaugewise.core.readers.table import (
    Cells,
    Table,
    as_bytes,
    as_list,
    contains,
    counted,
    is_among,
    is_blank,
    lengths,
    occurs,
)
from gaugewise.core.readers.variants import Variants
from gaugewise.core.recognition import recognise_space
from gaugewise.core.space import GAP, PROTEIN, SEPARATOR, STOP, Space

SPECIAL = {STOP: ("stops", "a stop"), GAP: ("deletions", "a deletion")}
_SAMPLE = 2000
_SUMMARIES = ("Total", "Sum", "Mean", "Average", "Median", "Min", "Max")
_TRUE = ["true", "t", "1"]


@dataclass(frozen=True, eq=False)
class Encoded:
    table: Table
    """The rows that were kept."""
    space: Space
    codes: Codes
    wild_type: str | None
    hashes: Ints | None = None
    """Equal for equal rows, where that is known more cheaply than from the codes."""
    backgrounds: NDArray[np.str_] | None = None
    """For each row, how the wild type of its condition differs from `wild_type`."""


def from_factors(table: Table, variants: Variants, wild_type: str | None) -> Encoded:
    space = factor_space(table, variants.columns)
    if wild_type is not None:
        wild_type = unicodedata.normalize("NFC", wild_type)
        names = wild_type.split(SEPARATOR) if SEPARATOR in wild_type else listed(wild_type)
        if len(names) > 1:
            wild_type = space.separator.join(name.strip() for name in names)
    return Encoded(table, space, encode_factors(table, variants.columns, space), wild_type)


def from_sequences(
    table: Table, variants: Variants, form: Format, options: Options, wild_type: str | None
) -> Encoded:
    if form.name == "DiMSum" and (indel := table.find("indel")) is not None:
        table = table.without(is_among(table.text(indel), _TRUE), "with an insertion or deletion")
        require_rows(table)
    text = variants.text(table)
    if (blank := is_blank(text)).any():
        refuse(table, variants.columns[0], blank, "but every row needs a sequence.")
    for at in range(max(1, len(text) - len(_SUMMARIES)), len(text)):
        if text[at].as_py() in _SUMMARIES:  # Mean would pass for a peptide.
            rows = np.arange(len(text)) == at
            refuse(table, variants.columns[0], rows, "which looks like a summary. Remove that row.")
    if (trimmed := without_final_stop(text)) is not text:
        table.notes.append("Removed the stop that ends every sequence.")
    text = trimmed
    unusual = []
    # Among categories, or beside plus signs, a hyphen is no gap.
    for letter in () if occurs(text, SEPARATOR) or occurs(text, "+") else SPECIAL:
        rows = contains(text, letter)
        if reason := reason_to_drop(table, rows, letter, options):
            table, text = table.without(rows, reason), text.filter(~rows)
            require_rows(table)
        elif rows.any():
            unusual.append(text[int(rows.argmax())].as_py())
    require_room_for_codes(len(text), len(text[0].as_py()))
    alphabet = options.alphabet
    if isinstance(alphabet, str) and alphabet.lower() == "protein" and STOP in "".join(unusual):
        alphabet = PROTEIN + STOP
    space, codes = encode_column(table, text, alphabet, unusual)
    if (first := options.first_position) is not None:
        space = Space(space.alphabets, range(first, first + space.length))

    if wild_type is None and form.name == "DiMSum" and (marks := table.find("WT")) is not None:
        marked = text.filter(is_among(table.text(marks), _TRUE)).unique()
        if len(marked) == 1:
            table.notes.append(f"The wild type is the row marked in {table.names[marks]!r}.")
            wild_type = marked[0].as_py()
    if wild_type is not None and len(wild_type) == space.length + 1:
        wild_type = wild_type.removesuffix(STOP)
    return Encoded(table, space, codes, wild_type)


def encode_column(
    table: Table,
    text: Cells,
    alphabet: str | Sequence[str] | Space | None,
    unusual: Sequence[str] = (),
) -> tuple[Space, Codes]:
    """Encode straight from the column's bytes, in the space of a sample and the `unusual` rows.

    If some row does not fit, all the rows decide the space, and the culprit is named.
    """
    if not isinstance(space := alphabet, Space):
        sample = as_list(text.take(np.arange(0, len(text), len(text) // _SAMPLE + 1)))
        space = recognise_space([*sample, *unusual], space)
    if not space.separator and (lengths(text) == space.length).all():
        codes = space.look_up_bytes(as_bytes(text))
        if codes.min() >= 0:
            return space, codes
    rows: list[Any] = as_list(text)
    if SEPARATOR in rows[0]:
        rows = [row.split(SEPARATOR) for row in rows]
    return encode_sequences(rows, alphabet, None, table.row_name)


def without_final_stop(text: Cells) -> Cells:
    """A stop that ends every sequence is punctuation, not a site."""
    if text[0].as_py().endswith(STOP) and pc.all(pc.ends_with(text, STOP)).as_py():
        return pc.utf8_slice_codeunits(text, 0, -1)
    return text


def require_rows(table: Table, least: int = 1) -> None:
    if len(table) < least:
        reasons = " ".join(note for note in table.notes if note.startswith("Left out"))
        raise InputError(f"The table is too small: it has {counted(len(table))} to use. {reasons}")


def reason_to_drop(table: Table, rows: Mask, letter: str, options: Options) -> str | None:
    """Why to leave out the rows that have a stop or a gap, or None if it stays as a letter."""
    name, noun = SPECIAL[letter]
    if name in listed(options.drop):
        return f"with {noun}"
    if rows.any():
        table.notes.append(
            f"Kept {counted(rows.sum())} with {noun}, as the letter {letter}. "
            f"--drop {name} leaves such rows out."
        )
    return None
