"""From a table to `Measurements`."""

from __future__ import annotations

from typing import Any

import pandas as pd

from gaugewise.core.measurements import Measurements


def read_measurements(
    source: Any, *, alphabet: str | None = None, wild_type: str | None = None
) -> Measurements:
    """Read a table with the columns `sequence`, `y` and optionally `y_var`."""
    if isinstance(source, pd.DataFrame | dict):
        table = pd.DataFrame(source)
    else:
        table = pd.read_csv(source, dtype=str, keep_default_na=False)
    return Measurements.from_sequences(
        table["sequence"].tolist(),
        table["y"],
        table.get("y_var"),
        alphabet=alphabet,
        wild_type=wild_type,
    )
