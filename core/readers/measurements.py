"""From a table to `Measurements`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike
from gaugewise.core.measurements import Measurements
from gaugewise.core.readers import encoding
from gaugewise.core.readers.conditions import (
    condition_labels,
    find_conditions,
    select_condition,
    stack_conditions,
)
from gaugewise.core.readers.formats import known_names, recognise_format
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.reference import is_nucleic, read_reference
from gaugewise.core.readers.scores import Scores
from gaugewise.core.readers.sources import Source, load_table
from gaugewise.core.readers.table import Table, as_list, as_text, counted, quoted
from gaugewise.core.readers.variants import find_variants
from gaugewise.core.space import alphabet_letters


def read_measurements(
    source: Source,
    *,
    alphabet: str | Sequence[str] | None = None,
    wild_type: PathLike | None = None,
    **options: Any,
) -> Measurements:
    """Read sequences, mutation lists or factors with their scores, and note what was done.

    `source` is a path, a DataFrame, a dict of columns, a list of `(sequence, y)` rows or the
    lists `(sequences, y)`. `wild_type` is text or the path of a FASTA file. Columns are
    recognised by their names; `Options` describes the keywords that name them and the others.
    """
    chosen = Options(alphabet=alphabet, wild_type=wild_type, **options)
    reference = read_reference(wild_type)
    letters = reference if alphabet is None else "".join(alphabet_letters(alphabet))
    nucleic = letters is not None and is_nucleic(letters)

    table = stack_conditions(load_table(source, known_names(chosen.named_columns), chosen.sheet))
    form = recognise_format(table)
    article = "an" if form.name == "Enrich2" else "a"
    table.notes.insert(0, f"Read {counted(len(table))} of {article} {form.name} table.")
    scores = Scores.find(table, form, chosen)
    variants = find_variants(table, form, chosen, scores.columns, nucleic)
    if scores.y is None and not scores.counts:
        raise InputError(
            f"No column of scores or counts was recognised. Name y with --y-column. {table.listing}"
        )
    table.notes.insert(1, variants.describe(table))
    used = [*scores.columns, *variants.columns]
    conditions = find_conditions(table, chosen, used)
    table = select_condition(table, conditions, chosen)
    n_rows = len(table)
    table = scores.scored_rows(scores.parse(table, chosen.decimal))
    encoding.require_rows(table)

    if variants.kind == "factors":
        stated = wild_type if isinstance(wild_type, str) and "," in wild_type else reference
        encoded = encoding.from_factors(table, variants, stated)
    elif variants.kind == "mutations":
        encoded = encoding.from_mutations(table, variants, form, chosen, reference, nucleic)
    else:
        encoded = encoding.from_sequences(table, variants, form, chosen, reference)
    table = encoded.table
    encoding.require_rows(table, min(2, n_rows))

    y, y_var = scores.values(table), scores.variances(table)
    columns: dict[str, NDArray[Any]] = scores.count_columns(table)
    if chosen.keep_conditions:
        columns["condition"] = np.array(as_list(condition_labels(table, conditions)), str)
    data = Measurements.from_codes(
        encoded.space,
        encoded.codes,
        y,
        y_var,
        wild_type=encoded.wild_type,
        lists_whole_alphabet=alphabet is not None,
        columns=columns,
        row_name=table.row_name,
    )
    _note_repeats(table, data, [*used, *conditions])
    return replace(data, notes=tuple(table.notes))


def _note_repeats(table: Table, data: Measurements, used: Collection[int]) -> None:
    # Counting needs only a hash of each row, which is far cheaper than sorting the rows.
    weights = np.random.default_rng(0).integers(1 << 62, size=data.space.length)
    hashes = np.einsum("ij,j->i", data.codes, weights)
    n_distinct = _count_distinct(hashes)
    if n_distinct == len(data):
        return
    table.notes.append(
        f"The {len(data):,} rows hold {counted(n_distinct, 'distinct sequence')}. "
        "Repeats are kept as replicates."
    )
    # A condition under an unfamiliar name shows as a few labels that tell most repeats apart.
    suspects = []
    for column in set(range(len(table.names))).difference(used):
        if len(table.columns[column][:1000].unique()) <= 20:
            labels = as_text(table.columns[column]).dictionary_encode().indices.to_numpy()
            told_apart = _count_distinct(hashes + labels) - n_distinct
            if labels.max() < 20 and told_apart > max(len(data) - n_distinct, n_distinct) / 2:
                suspects.append(table.names[column])
    if suspects:
        table.notes.append(
            f"Repeats differ in {quoted(suspects)}. If that marks conditions and not replicates, "
            "give --condition-column."
        )


def _count_distinct(values: NDArray[Any]) -> int:
    return 1 + int(np.count_nonzero(np.diff(np.sort(values))))
