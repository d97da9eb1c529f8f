"""Sequences to predict, read in the space of earlier measurements."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.measurements import Measurements, checked_variances


@dataclass(frozen=True, eq=False)
class SequenceTable:
    """Every row of the input, in its order."""

    labels: list[str]
    codes: Codes
    y_var: Floats | None = None
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)


def read_sequences(source: Any, like: Measurements) -> SequenceTable:
    """Read a table with the column `sequence` and optionally `y_var`."""
    if isinstance(source, list):
        source = {"sequence": source}
    if isinstance(source, pd.DataFrame | dict):
        table = pd.DataFrame(source)
    else:
        table = pd.read_csv(source, dtype=str, keep_default_na=False)
    labels = table["sequence"].tolist()
    y_var = checked_variances(table["y_var"], len(table)) if "y_var" in table else None
    return SequenceTable(labels, like.space.encode(labels), y_var)
