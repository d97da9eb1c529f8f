"""Finding which columns say what was measured: sequences, mutation lists or factors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import batched

import pyarrow as pa
import pyarrow.compute as pc

from gaugewise.core.arrays import Mask
from gaugewise.core.errors import InputError
from gaugewise.core.readers import formats
from gaugewise.core.readers.factors import recognise_factors
from gaugewise.core.readers.formats import Format
from gaugewise.core.readers.mutation_lists import holds_mutations
from gaugewise.core.readers.options import Options, listed
from gaugewise.core.readers.table import (
    Cells,
    Table,
    is_blank,
    is_missing,
    joined,
    key,
    lengths,
    quoted,
)
from gaugewise.core.space import SEPARATOR


@dataclass(frozen=True)
class Variants:
    kind: str
    """`sequences`, `mutations` or `factors`."""
    columns: list[int]
    parts: int = 1
    """How many columns spell one mutation: the old letter, position and new letter make 3."""

    def text(self, table: Table) -> Cells:
        parts = [table.text(column) for column in self.columns]
        if len(parts) == 1:
            return parts[0]
        if self.kind == "factors":
            return joined(parts, SEPARATOR)
        return joined([joined(group, "") for group in batched(parts, self.parts)], " ")

    def unnamed(self, table: Table, form: Format) -> Mask:
        """The rows of mutation lists that name no variant."""
        text = self.text(table)
        return is_missing(text) & ~(is_blank(text) & form.blank_is_wild_type)

    def describe(self, table: Table) -> str:
        names = [table.names[column] for column in self.columns]
        return f"The {self.kind} are in {quoted(names) if any(names) else 'the unnamed column'}."


def find_variants(
    table: Table, form: Format, options: Options, used: Collection[int], nucleic: bool
) -> Variants:
    """`nucleic` prefers nucleotides to protein where the table gives both."""
    if options.factor_columns:
        return Variants("factors", [table.require(n) for n in listed(options.factor_columns)])
    if options.sequence_column is not None:
        return _by_content(table, table.require(options.sequence_column), options)
    found = [c for name in form.variants if (c := table.find(name)) is not None and c not in used]
    found = [c for c in found if table.keys[c] != "x" or not _numbers_rows(table, c)]
    if (split := _split_mutations(table)) and set(found) <= set(split.columns):
        return split
    if nucleic:
        found.sort(key=lambda column: table.keys[column] not in map(key, formats.NUCLEOTIDE_NAMES))
    if len(found) > 1:
        found = [column for column in found if _is_informative(table, column)] or found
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
    is_expected = table.keys[column] in map(key, formats.MUTATION_NAMES)
    verdict = holds_mutations(table.text(column), is_expected)
    verdict = is_expected if verdict is None else verdict
    has_digits = any(str(letter).isdigit() for letter in options.alphabet or ())
    return Variants("mutations" if verdict and not has_digits else "sequences", [column])


def _is_informative(table: Table, column: int) -> bool:
    """False for a column that is mostly missing, or that repeats the reference in every row."""
    text = table.text(column)
    return bool(is_missing(text).mean() < 0.5 and pc.any(pc.not_equal(text, text[0])).as_py())


def _numbers_rows(table: Table, column: int) -> bool:
    """Whether a column is an index that pandas or R added. Genotypes keep to one length."""
    text = table.text(column)
    sizes = lengths(text)
    is_digits = pc.all(pc.ascii_is_decimal(text)).as_py()
    return not sizes.any() or (is_digits and not 1 < sizes.min() == sizes.max())


def _unnamed_columns(table: Table) -> list[int]:
    """A bare list, or an index of sequences."""
    if table.names == ["column 1"]:
        return [0]
    return [c for c, name in enumerate(table.names) if not name and not _numbers_rows(table, c)]


def _split_mutations(table: Table) -> Variants | None:
    """Columns such as `WT_AA`, `Pos` and `Mut`, or those with 1 and 2 after them."""
    parts = (formats.OLD_LETTER_NAMES, formats.SITE_NAMES, formats.NEW_LETTER_NAMES)
    groups = []
    for suffix in ("", "1", "2"):
        old, site, new = (table.find(*(name + suffix for name in names)) for names in parts)
        # `mutant` may also be the whole mutation, with its position beside it.
        if site is not None and new is not None and not holds_mutations(table.text(new)):
            groups.append([site, new] if old is None else [old, site, new])
    if len({len(group) for group in groups}) != 1:
        return None
    return Variants("mutations", [column for group in groups for column in group], len(groups[0]))
