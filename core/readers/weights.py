"""Tables of weights from elsewhere: a column of features, and columns of numbers."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from gaugewise.core.errors import InputError
from gaugewise.core.readers.formats import known_names
from gaugewise.core.readers.numbers import floats, refuse, with_numbers
from gaugewise.core.readers.sources import Source, load_table
from gaugewise.core.readers.table import TEXT, as_list, as_mask, quoted

_LABELS = {"order", "scale", "gauge", "pi", "index", "unnamed0"}
_NUMERIC = r"(?i)^(\W*\d|[-+]?(nan|inf)$|#)"
"""The start of a number, or of a failed one."""
_SPREADS = re.compile(
    r"(weight|mean|sd)?(sd|sem?|std|stdev|stddev|stderr|error|var|variance)|(ci)?(lower|upper)"
)


def read_weights(source: Source, decimal: str | None = None) -> tuple[pd.DataFrame, list[str]]:
    """The weights, indexed by feature, and notes on the columns left out."""
    table = load_table(source, known_names(["feature", "weight", "mean"]))
    feature = table.require("feature")
    keys = [key.replace("_", "") for key in table.keys]
    if "log10scale" in keys:
        raise InputError("These weights each have a scale of their own; write them without one.")
    spreads = [name for name, key in zip(table.names, keys, strict=True) if _SPREADS.fullmatch(key)]
    columns = [
        i
        for i, key in enumerate(keys)
        if key and i != feature and key not in _LABELS and not _SPREADS.fullmatch(key)
    ]
    remarks = [
        i
        for i in columns
        if table.cells(i).type == TEXT
        and not as_mask(pc.match_substring_regex(table.text(i), _NUMERIC)).any()
    ]
    columns = [i for i in columns if i not in remarks]
    if not columns:
        raise InputError(f"The table has no column of weights. {table.listing}")
    table = with_numbers(table, columns, [], decimal)
    values = np.column_stack([floats(table, column) for column in columns])
    for column, faulty in zip(columns, ~np.isfinite(values.T), strict=True):
        if faulty.any():
            refuse(table, column, faulty, "not a finite number.")
    notes = [
        f"Left out {quoted(names)}: {reason}."
        for names, reason in [
            (spreads, "a spread cannot change gauge, only draws can"),
            ([table.names[i] for i in remarks], "no numbers"),
        ]
        if names
    ]
    index = pd.Index(as_list(table.text(feature)), name="feature")
    return pd.DataFrame(values, index, [table.names[i] for i in columns]), notes
