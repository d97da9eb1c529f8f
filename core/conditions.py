"""Several conditions in one model. The condition becomes a last site, whose letters are its names.

Weights that do not name that site are then shared, and those that do are differences from them.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gaugewise.core.arrays import Codes
from gaugewise.core.errors import InputError
from gaugewise.core.measurements import Measurements
from gaugewise.core.space import CONDITION, Space, without_condition


def join_conditions(data: Measurements) -> Measurements:
    """Move the column `condition`, if there is one, into the sequences."""
    if CONDITION not in data.columns:
        return data
    names, codes = np.unique(np.asarray(data.columns[CONDITION], str), return_inverse=True)
    space = Space([*data.space.alphabets, names.tolist()], [*data.space.positions, CONDITION])
    wild_type = data.library.wild_type
    return replace(
        data,
        space=space,
        codes=np.column_stack([data.codes, codes]).astype(np.int16),
        wild_type=None if wild_type is None else np.r_[wild_type, 0].astype(np.int16),
        columns={name: values for name, values in data.columns.items() if name != CONDITION},
    )


def split_conditions(data: Measurements) -> Measurements:
    """The reverse of `join_conditions`."""
    space, names = data.space, np.array(data.space.alphabets[-1])
    return replace(
        data,
        space=without_condition(space),
        codes=np.ascontiguousarray(data.codes[:, :-1]),
        wild_type=None if data.wild_type is None else data.wild_type[:-1],
        columns={**data.columns, CONDITION: names[data.codes[:, -1]]},
    )


def with_condition_codes(space: Space, codes: Codes, columns: Mapping[str, Any]) -> Codes:
    """Codes in a space with conditions, for sequences whose conditions are in `columns`."""
    if CONDITION not in columns:
        raise InputError(
            f"This fit has the conditions {', '.join(space.alphabets[-1])}. Say which one each "
            "sequence is for, in a column named condition."
        )
    names = np.broadcast_to(np.asarray(columns[CONDITION], str), len(codes))
    distinct, which = np.unique(names, return_inverse=True)
    known = np.array([space.code(space.length - 1, str(name)) for name in distinct])
    return np.column_stack([codes, known[which]]).astype(np.int16)
