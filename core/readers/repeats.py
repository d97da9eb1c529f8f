"""Counting repeated sequences. A hash of each row is far cheaper than sorting the rows."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from gaugewise.core.arrays import Codes, Ints
from gaugewise.core.readers.table import Table, as_text, counted, quoted
from gaugewise.core.threads import slices, thread_map

_MOST_CONDITIONS = 20


def site_weights(length: int) -> Ints:
    return np.random.default_rng(0).integers(1 << 63, size=length)


def row_hashes(codes: Codes) -> Ints:
    weights, parts = (
        site_weights(codes.shape[1]),
        slices(max(1, len(codes)), (1 << 22) // codes.shape[1]),
    )
    return np.concatenate(
        thread_map(lambda part: np.einsum("ij,j->i", codes[part], weights), parts)
    )


def note_repeats(table: Table, hashes: Ints, used: Collection[int]) -> None:
    n_distinct = _count_distinct(hashes)
    if n_distinct == len(table):
        return
    table.notes.append(
        f"The {len(table):,} rows hold {counted(n_distinct, 'distinct sequence')}. "
        "Repeats are kept as separate measurements."
    )
    # A condition under an unfamiliar name shows as a few labels that tell most repeats apart.
    suspects = []
    for column, cells in enumerate(table.columns):
        is_replicate = table.keys[column].startswith(("rep", "library"))
        if (
            column not in used
            and not is_replicate
            and len(cells[:1000].unique()) <= _MOST_CONDITIONS
        ):
            labels = as_text(cells).dictionary_encode().indices.to_numpy()
            told_apart = _count_distinct(hashes + labels) - n_distinct
            most = max(len(table) - n_distinct, n_distinct) / 2
            if labels.max() < _MOST_CONDITIONS and told_apart > most:
                suspects.append(table.names[column])
    if suspects:
        table.notes.append(
            f"Repeats differ in {quoted(suspects)}. If that marks conditions and not replicates, "
            "give --condition-column."
        )


def _count_distinct(values: Ints) -> int:
    ordered = np.sort(values)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))
