"""Tables that hold several experiments, which must never be pooled unasked."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gaugewise.core.errors import InputError
from gaugewise.core.readers.formats import CONDITION_NAMES
from gaugewise.core.readers.numbers import refuse
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.table import (
    TEXT,
    Cells,
    Table,
    as_mask,
    counted,
    is_blank,
    joined,
    key,
    quoted,
)


def stack_conditions(table: Table) -> Table:
    """Enrich2's block of columns for each condition, as one block with a column `condition`."""
    blocks: dict[str, dict[str, int]] = {}
    group = ""
    for column, above in enumerate(table.groups[1:], 1):
        group = above.strip() or group  # A merged cell names only the first of its columns.
        blocks.setdefault(group, {})[table.keys[column]] = column
    first = next(iter(blocks.values()), {})
    is_wide = len(blocks) > 1 or (bool(blocks) and key(table.groups[0]) == "condition")
    if not is_wide or any(block.keys() != first.keys() for block in blocks.values()):
        return table
    corner = "" if table.keys[0] == "value" else table.names[0]
    variants = pa.concat_arrays([table.cells(0)] * len(blocks))
    values = [pa.concat_arrays([table.text(b[name]) for b in blocks.values()]) for name in first]
    conditions = pa.concat_arrays([pa.repeat(pa.scalar(g, TEXT), len(table)) for g in blocks])
    return replace(
        table,
        names=[corner, *(table.names[column] for column in first.values()), "condition"],
        columns=[variants, *values, conditions],
        lines=np.tile(table.lines, len(blocks)),
        groups=(),
    )


def find_conditions(table: Table, options: Options, used: Collection[int]) -> list[int]:
    """The columns that say which condition a row is from. Of several, those that vary."""
    if options.condition_column is not None:
        return [table.require(options.condition_column)]
    keys = set(map(key, CONDITION_NAMES))
    found = [i for i, name in enumerate(table.keys) if name in keys and i not in used]
    return [column for column in found if len(table.text(column).unique()) > 1] or found[:1]


def condition_labels(table: Table, columns: list[int]) -> NDArray[np.str_]:
    labels = _labels(table, columns).dictionary_encode()
    return np.array(labels.dictionary.to_pylist(), str)[labels.indices.to_numpy()]


def _labels(table: Table, columns: list[int]) -> Cells:
    return joined([table.text(column) for column in columns], "/")


def select_condition(table: Table, columns: list[int], options: Options) -> Table:
    if not columns:
        if options.condition is not None or options.keep_conditions:
            raise InputError(
                f"No column of conditions was found. Name it with --condition-column. "
                f"{table.listing}"
            )
        return table
    labels = _labels(table, columns)
    found = labels.unique().to_pylist()
    where = f"in {quoted(table.names[column] for column in columns)}: {quoted(found)}"
    if options.condition is not None:
        wanted = str(options.condition).strip()
        matches = [label for label in found if label.casefold() == wanted.casefold()]
        if not matches:
            raise InputError(f"No row has the condition {wanted!r}. There are these {where}.")
        chosen = wanted if wanted in matches else matches[0]
        table.notes.append(f"Read the condition {chosen!r}.")
        return table.without(as_mask(pc.not_equal(labels, chosen)), "of other conditions")
    if len(found) > 1:
        if "" in found and not options.pool_conditions:
            refuse(table, columns[0], is_blank(labels), "but the other rows name a condition.")
        if not (options.keep_conditions or options.pool_conditions):
            raise InputError(
                f"The table mixes {len(found):,} conditions {where}. Choose one with --condition, "
                "or take them for replicates with --pool-conditions."
            )
        verb = "Kept apart" if options.keep_conditions else "Pooled"
        table.notes.append(f"{verb} {counted(len(found), 'condition')} {where}.")
    return table
