"""From a table to `Measurements`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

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
from gaugewise.core.readers.mutation_encoding import from_mutations
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.reference import is_nucleic, read_reference
from gaugewise.core.readers.repeats import note_repeats, row_hashes
from gaugewise.core.readers.scores import Scores
from gaugewise.core.readers.sources import Source, load_table
from gaugewise.core.readers.table import counted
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

    apart = conditions if chosen.keep_conditions else []
    if variants.kind == "factors":
        encoded = encoding.from_factors(table, variants, reference)
    elif variants.kind == "mutations":
        encoded = from_mutations(table, variants, form, chosen, reference, nucleic, apart)
    else:
        encoded = encoding.from_sequences(table, variants, form, chosen, reference)
    table = encoded.table
    encoding.require_rows(table, min(2, n_rows))

    y, y_var = scores.values(table), scores.variances(table)
    columns: dict[str, NDArray[Any]] = scores.count_columns(table)
    if apart:
        columns["condition"] = condition_labels(table, apart)
    if encoded.backgrounds is not None:
        columns["background"] = encoded.backgrounds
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
    hashes = row_hashes(data.codes) if encoded.hashes is None else encoded.hashes
    note_repeats(table, hashes, [*used, *conditions])
    return replace(data, notes=tuple(table.notes))
