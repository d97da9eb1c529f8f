"""Finding which columns say what was measured: sequences, mutation lists or factors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from gaugewise.core.arrays import Mask
from gaugewise.core.errors import InputError
from gaugewise.core.readers import formats
from gaugewise.core.readers.factors import recognise_factors
from gaugewise.core.readers.formats import Format
from gaugewise.core.readers.mutations import holds_mutations
from gaugewise.core.readers.options import Options, listed
from gaugewise.core.readers.table import (
    Cells,
    Table,
    is_blank,
    is_missing,
    joined,
    key,
    quoted,
)
from gaugewise.core.space import SEPARATOR


@dataclass(frozen=True)
class Variants:
    kind: str
    """`sequences`, `mutations` or `factors`."""
    columns: list[int]
    """Mutations come in one column, or in threes: old letter, position and new letter."""

    def text(self, table: Table) -> Cells:
        parts = [table.text(column) for column in self.columns]
        if len(parts) == 1:
            return parts[0]
        if self.kind == "factors":
            return joined(parts, SEPARATOR)
        return joined([joined(parts[i : i + 3], "") for i in range(0, len(parts), 3)], " ")

    def unnamed(self, table: Table, form: Format) -> Mask:
        """The rows of mutation lists that name no variant."""
        text = self.text(table)
        return is_missing(text) & ~(is_blank(text) & form.blank_is_wild_type)

    def describe(self, table: Table) -> str:
        names = quoted(table.names[column] or "the unnamed column" for column in self.columns)
        return f"The {self.kind} are in {names}.".replace("'the unnamed column'", "the index")


def find_variants(
    table: Table, form: Format, options: Options, used: Collection[int], nucleic: bool
) -> Variants:
    """`nucleic` prefers nucleotides to protein where the table gives both."""
    if options.factor_columns:
        return Variants("factors", [table.require(n) for n in listed(options.factor_columns)])
    if options.sequence_column is not None:
        return _by_content(table, table.require(options.sequence_column), options)
    found = [c for name in form.variants if (c := table.find(name)) is not None and c not in used]
    if (split := _split_mutations(table)) and set(found) <= set(split):
        return Variants("mutations", split)
    if nucleic:
        found.sort(key=lambda column: table.keys[column] not in map(key, formats.NUCLEOTIDE_NAMES))
    if len(found) > 1:
        found = [column for column in found if _is_mostly_filled(table, column)] or found
    if found := found or _unnamed_columns(table):
        variants = _by_content(table, found[0], options)
        if variants.kind == "sequences" and (full := table.find("mutated_sequence")) in found:
            return replace(variants, columns=[full])
        if len(found) > 1 and form.name != "ProteinGym":
            others = quoted(table.names[column] for column in found[1:])
            table.notes.append(f"To read {others} instead, give --sequence-column.")
        return variants
    if factors := recognise_factors(table, used):
        return Variants("factors", factors)
    headerless = "The table has no header. " if table.names[0] == "column 1" else ""
    raise InputError(
        f"{headerless}No column of sequences or mutations was recognised. Name it with "
        f"--sequence-column, or name categorical columns with --factor-columns. {table.listing}"
    )


def _by_content(table: Table, column: int, options: Options) -> Variants:
    if pa.types.is_floating(table.columns[column].type):
        raise InputError(
            f"The column {table.names[column]!r} holds numbers, not sequences. Store it as text, "
            "so that a genotype such as 0011 keeps its zeros."
        )
    verdict = holds_mutations(table.text(column))
    if verdict is None:
        verdict = table.keys[column] in map(key, formats.MUTATION_NAMES)
    has_digits = any(str(letter).isdigit() for letter in options.alphabet or ())
    return Variants("mutations" if verdict and not has_digits else "sequences", [column])


def _is_mostly_filled(table: Table, column: int) -> bool:
    return bool(is_missing(table.text(column)).mean() < 0.5)


def _unnamed_columns(table: Table) -> list[int]:
    """An index of sequences, or a bare list. An index that only numbers the rows is neither."""
    if table.names == ["column 1"]:
        return [0]
    if "" not in table.names:
        return []
    column = table.names.index("")
    text = table.text(column)
    lengths = pc.min_max(pc.binary_length(text)).as_py()
    is_numbers = (
        pc.all(pc.ascii_is_decimal(text)).as_py() and not 1 < lengths["min"] == lengths["max"]
    )
    return [] if is_numbers or not lengths["max"] else [column]


def _split_mutations(table: Table) -> list[int]:
    """Columns such as `WT_AA`, `Pos` and `Mut`, or those with 1 and 2 after them."""
    parts = (formats.OLD_LETTER_NAMES, formats.SITE_NAMES, formats.NEW_LETTER_NAMES)
    columns: list[int] = []
    for suffix in ("", "1", "2"):
        found = [table.find(*(name + suffix for name in names)) for names in parts]
        if len(three := [column for column in found if column is not None]) == 3:
            # `mutant` may also be the whole mutation, with its parts beside it.
            if not holds_mutations(table.text(three[2])):
                columns += three
    return columns
