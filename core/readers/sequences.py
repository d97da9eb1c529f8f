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
from gaugewise.core.readers.encoding import encode_column, without_final_stop
from gaugewise.core.readers.factors import encode_factors
from gaugewise.core.readers.formats import known_names, recognise_format
from gaugewise.core.readers.mutation_encoding import OBSTACLES, background_codes
from gaugewise.core.readers.mutation_lists import (
    MutationLists,
    holds_mutations,
    require_room_for_codes,
)
from gaugewise.core.readers.numbers import refuse
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.reference import is_nucleic
from gaugewise.core.readers.scores import Scores
from gaugewise.core.readers.sources import Source, load_table
from gaugewise.core.readers.table import as_list, key, quoted
from gaugewise.core.readers.variants import find_variants

_NOT_FOR_SEQUENCES = {"alphabet", "wild_type", "first_position", "drop"}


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

    The keywords are those of `Options` that name columns, with `sheet` and `decimal`, and
    `condition`, which gives every row that condition. No row is left out: one that has no place
    in the space is an error.
    """
    if unused := sorted(options.keys() & _NOT_FOR_SEQUENCES):
        raise InputError(f"{quoted(unused)} can be given only when measurements are read.")
    space = like.space
    letters = sorted({letter for alphabet in set(space.alphabets) for letter in alphabet})
    chosen = Options(alphabet=letters, **options)
    factors = [position for position in space.positions if isinstance(position, str)]
    known = known_names([*chosen.named_columns, *factors])
    table = stack_conditions(load_table(source, known, chosen.sheet))
    is_unnamed = not (chosen.factor_columns or chosen.sequence_column)
    if is_unnamed and len(factors) == space.length and set(map(key, factors)) & set(table.keys):
        chosen = replace(chosen, factor_columns=factors)
    form = recognise_format(table)
    scores = Scores.find(table, form, chosen, needs_y=False)
    nucleic = is_nucleic("".join(letters))
    variants = find_variants(table, form, chosen, scores.columns, nucleic)

    table = replace(scores, y=None).parse(table, chosen.decimal)
    columns: dict[str, NDArray[Any]] = scores.count_columns(table)
    if chosen.condition is not None:
        columns["condition"] = np.full(len(table), chosen.condition)
    elif conditions := find_conditions(table, chosen, [*scores.columns, *variants.columns]):
        columns["condition"] = condition_labels(table, conditions)

    text = variants.text(table)
    labels = as_list(text)
    is_whole = len(labels[0]) == space.length
    if variants.kind == "factors":
        if len(variants.columns) != space.length:
            raise InputError(f"The fit has {space.length} sites. {table.listing}")
        codes = encode_factors(table, variants.columns, space)
    elif variants.kind == "mutations" or (not is_whole and holds_mutations(text) is None):
        if (unnamed := variants.unnamed(table, form)).any():
            refuse(table, variants.columns[0], unnamed, "which names no variant.")
        lists = MutationLists.parse(table, text, nucleic)
        codes = _apply_mutations(lists, like, columns.get("condition"))
    else:
        require_room_for_codes(len(table), space.length)
        _, codes = encode_column(table, text if is_whole else without_final_stop(text), space)
    usual = None if like.y_var is None else float(like.y_var.mean())
    return SequenceTable(labels, codes, scores.variances(table, usual), columns)


def _apply_mutations(
    lists: MutationLists, like: Measurements, conditions: NDArray[np.str_] | None
) -> Codes:
    space = like.space
    wild_type = like.library.wild_type if like.wild_type is None else like.wild_type
    if wild_type is None:
        raise InputError(
            "Mutations need a wild type, and the fit has none. Give whole sequences, "
            "or fit again with --wild-type."
        )
    for index, mutation in enumerate(lists.mutations):
        if mutation.obstacle:
            reason = OBSTACLES[mutation.obstacle]
            raise InputError(f"{lists.culprit(index)} cannot be predicted: it has {reason}.")
    wild_types, which = background_codes(_backgrounds(lists, like, conditions), space, wild_type)
    for index, codes in enumerate(wild_types):
        group = lists.within(which == index)
        letters = (alphabet[code] for alphabet, code in zip(space.alphabets, codes, strict=True))
        reference = dict(zip(space.positions, letters, strict=True))
        for position, letter in group.stated().items():
            if reference.get(position, letter).upper() != letter:
                raise InputError(
                    f"{group.culprit_at(position)} has {letter} at position {position}, "
                    f"but the fit's wild type has {reference[position]} there."
                )
    return lists.changes(space).applied(wild_types, which)


def _backgrounds(
    lists: MutationLists, like: Measurements, conditions: NDArray[np.str_] | None
) -> NDArray[np.str_]:
    if "background" not in like.columns:
        return np.full(len(lists.table), "")
    known = dict(zip(like.columns["condition"], like.columns["background"], strict=True))
    if conditions is None or not set(conditions) <= known.keys():
        raise InputError(
            "The fit's conditions have different wild types, so each row of mutations needs one "
            f"of these conditions: {quoted(map(str, known))}."
        )
    return np.array([known[condition] for condition in conditions])
