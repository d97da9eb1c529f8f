"""Sequences to predict, read in the space of earlier measurements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import InputError
from gaugewise.core.measurements import Measurements
from gaugewise.core.readers.conditions import condition_labels, find_conditions, stack_conditions
from gaugewise.core.readers.encoding import OBSTACLES, without_final_stop
from gaugewise.core.readers.factors import encode_factors
from gaugewise.core.readers.formats import Format, known_names, recognise_format
from gaugewise.core.readers.mutations import MutationLists, holds_mutations
from gaugewise.core.readers.numbers import refuse
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.reference import is_nucleic
from gaugewise.core.readers.scores import Scores
from gaugewise.core.readers.sources import Source, load_table
from gaugewise.core.readers.table import Table, as_list, key
from gaugewise.core.readers.variants import Variants, find_variants
from gaugewise.core.space import SEPARATOR, Space


@dataclass(frozen=True, eq=False)
class SequenceTable:
    """Every row of the input, in its order."""

    labels: list[str]
    """Each sequence or list of mutations as the user wrote it."""
    codes: Codes
    y_var: Floats | None = None
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Counts and `condition`, under the same names as in `Measurements.columns`."""


def read_sequences(source: Source, like: Measurements, **options: Any) -> SequenceTable:
    """Read a table with or without scores, a bare list or FASTA, in the space of `like`.

    The keywords are those of `Options` that name columns, with `sheet` and `decimal`. No row is
    left out: one that has no place in the space is an error.
    """
    space = like.space
    letters = sorted({letter for alphabet in space.alphabets for letter in alphabet})
    chosen = replace(Options(**options), alphabet=letters)
    factors = [position for position in space.positions if isinstance(position, str)]
    known = known_names([*chosen.named_columns, *factors])
    table = stack_conditions(load_table(source, known, chosen.sheet))
    if len(factors) == space.length and set(map(key, factors)) & set(table.keys):
        chosen = replace(chosen, factor_columns=chosen.factor_columns or factors)
    form = recognise_format(table)
    scores = Scores.find(table, form, chosen, needs_y=False)
    nucleic = is_nucleic("".join(letters))
    variants = find_variants(table, form, chosen, scores.columns, nucleic)
    text = variants.text(table)
    labels = as_list(text)
    only_wild_type = holds_mutations(text) is None and len(labels[0]) != space.length

    if variants.kind == "factors":
        if len(variants.columns) != space.length:
            raise InputError(f"The fit has {space.length} sites. {table.listing}")
        codes = encode_factors(table, variants.columns, space)
    elif variants.kind == "mutations" or only_wild_type:
        codes = _apply_mutations(table, variants, form, like, nucleic)
    else:
        rows = labels if len(labels[0]) == space.length else as_list(without_final_stop(text))
        codes = _encode(rows, space, table)

    table = replace(scores, y=None).parse(table, chosen.decimal)
    columns: dict[str, NDArray[Any]] = scores.count_columns(table)
    if conditions := find_conditions(table, chosen, [*scores.columns, *variants.columns]):
        columns["condition"] = np.array(as_list(condition_labels(table, conditions)), str)
    usual = None if like.y_var is None else float(like.y_var.mean())
    return SequenceTable(labels, codes, scores.variances(table, usual), columns)


def _encode(rows: list[str], space: Space, table: Table) -> Codes:
    if SEPARATOR in rows[0]:
        return space.encode([row.split(SEPARATOR) for row in rows], table.row_name)
    return space.encode(rows, table.row_name)


def _apply_mutations(
    table: Table, variants: Variants, form: Format, like: Measurements, nucleic: bool
) -> Codes:
    space = like.space
    wild_type = like.library.wild_type if like.wild_type is None else like.wild_type
    if wild_type is None:
        raise InputError(
            "Mutations need a wild type, and the fit has none. Give whole sequences, "
            "or fit again with --wild-type."
        )
    if (unnamed := variants.unnamed(table, form)).any():
        refuse(table, variants.columns[0], unnamed, "which names no variant.")
    lists = MutationLists.parse(table, variants.text(table), nucleic)
    for index, mutation in enumerate(lists.mutations):
        if mutation.obstacle:
            reason = OBSTACLES[mutation.obstacle]
            raise InputError(f"{lists.culprit(index)} cannot be predicted: it has {reason}.")
    reference = {
        p: a[code] for p, a, code in zip(space.positions, space.alphabets, wild_type, strict=True)
    }
    for position, letter in lists.stated().items():
        if reference.get(position, letter).upper() != letter:
            raise InputError(
                f"{lists.culprit_at(position)} has {letter} at position {position}, "
                f"but the fit's wild type has {reference[position]} there."
            )
    return lists.encode(space, wild_type)
