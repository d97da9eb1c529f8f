"""A table of sequences and their measured values, checked once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.library import Library
from gaugewise.core.recognition import recognise_space, recognise_wild_type
from gaugewise.core.space import Position, RowName, Sequences, Space, row_number

MAX_MAGNITUDE = 1e100
PSEUDOCOUNT = 0.5
"""Added to read counts, both in scores made from them and in their likelihoods."""


@dataclass(frozen=True, eq=False, repr=False)
class Measurements:
    """One row for each measurement; a sequence may have several. Build with `from_sequences`."""

    space: Space
    codes: Codes
    y: Floats
    y_var: Floats | None = None
    """Reported variances of `y`."""
    wild_type: Codes | None = None
    """Set only when the user stated it; `library.wild_type` also covers a recognised one."""
    lists_whole_alphabet: bool = False
    """Whether gauges cover each site's whole alphabet, or only the letters seen there."""
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Further values for each row, such as counts or a condition, for models that use them."""
    notes: tuple[str, ...] = ()
    """What the reader did to the table, in sentences."""

    @classmethod
    def from_sequences(
        cls,
        sequences: Sequences,
        y: ArrayLike,
        y_var: ArrayLike | None = None,
        *,
        alphabet: str | Sequence[str] | Space | None = None,
        wild_type: str | None = None,
        positions: Iterable[Position] | None = None,
        columns: Mapping[str, ArrayLike] | None = None,
        row_name: RowName = row_number,
    ) -> Measurements:
        """Check and encode sequences, given as text or as lists of categories.

        The alphabet is recognised unless given. `row_name` says how messages refer to a row.
        """
        rows = list(sequences)
        if not rows:
            raise InputError("The table is empty: it has no rows of data.")
        space, codes = encode_sequences(rows, alphabet, positions, row_name)
        return cls.from_codes(
            space,
            codes,
            y,
            y_var,
            wild_type=wild_type,
            lists_whole_alphabet=alphabet is not None,
            columns=columns,
            row_name=row_name,
        )

    @classmethod
    def from_codes(
        cls,
        space: Space,
        codes: Codes,
        y: ArrayLike,
        y_var: ArrayLike | None = None,
        *,
        wild_type: str | None = None,
        lists_whole_alphabet: bool = False,
        columns: Mapping[str, ArrayLike] | None = None,
        row_name: RowName = row_number,
    ) -> Measurements:
        """Check the values that go with sequences already encoded in `space`."""
        if not len(codes):
            raise InputError("The table is empty: it has no rows of data.")
        extra = {name: np.asarray(values) for name, values in (columns or {}).items()}
        for name, values in extra.items():
            _check_count(name, values, len(codes))
        return cls(
            space,
            np.ascontiguousarray(codes, np.int16),
            checked_numbers("y", y, len(codes), row_name),
            None if y_var is None else checked_variances(y_var, len(codes), row_name),
            None if wild_type is None else space.encode([wild_type], lambda _: "the wild type")[0],
            lists_whole_alphabet,
            extra,
        )

    def __len__(self) -> int:
        return len(self.y)

    @property
    def sequences(self) -> list[str]:
        return self.space.decode(self.codes)

    def take(self, rows: Ints | Mask | slice) -> Measurements:
        """These rows alone, in the same space."""
        return replace(
            self,
            codes=self.codes[rows],
            y=self.y[rows],
            y_var=None if self.y_var is None else self.y_var[rows],
            columns={name: values[rows] for name, values in self.columns.items()},
        )

    def with_values(self, y: Floats, y_var: Floats | None) -> Measurements:
        """The same rows with other values, keeping what was worked out from the sequences."""
        other = replace(self, y=y, y_var=y_var)
        other.__dict__.update(_repeats=self._repeats, library=self.library)
        return other

    @property
    def distinct(self) -> Codes:
        """Each sequence once."""
        return self._repeats[0]

    @property
    def group(self) -> Ints:
        """For each row, the index of its sequence in `distinct`."""
        return self._repeats[1]

    @cached_property
    def library(self) -> Library:
        columns = np.ascontiguousarray(self.distinct.T)
        counts = np.array([np.bincount(c, minlength=self.space.width) for c in columns], float)
        listed = self.space.mask if self.lists_whole_alphabet else counts > 0
        wild_type = recognise_wild_type(counts) if self.wild_type is None else self.wild_type
        return Library(self.space, listed, counts, wild_type)

    @cached_property
    def y_scale(self) -> float:
        """The spread of y, which default priors follow. A constant y has its size, or else 1."""
        if np.ptp(self.y) > 0:
            return float(self.y.std())
        return float(abs(self.y[0])) or 1.0

    def __repr__(self) -> str:
        variances = "without" if self.y_var is None else "with"
        return (
            f"Measurements({len(self):,} rows of {len(self.distinct):,} sequences, "
            f"{variances} variances, in {self.space!r})"
        )

    @cached_property
    def _repeats(self) -> tuple[Codes, Ints]:
        first, group = distinct_rows(self.codes)
        return self.codes[first], group


def encode_sequences(
    rows: Sequence[Any],
    alphabet: str | Sequence[str] | Space | None,
    positions: Iterable[Position] | None,
    row_name: RowName,
) -> tuple[Space, Codes]:
    """The space of these sequences, recognised unless given, and their codes in it."""
    space = alphabet if isinstance(alphabet, Space) else recognise_space(rows, alphabet, positions)
    try:
        return space, space.encode(rows, row_name)
    except InputError as error:
        if alphabet is None and "alphabet" in str(error):
            raise InputError(f"{error} If it belongs there, use --alphabet.") from None
        raise


def distinct_rows(codes: Codes) -> tuple[Ints, Ints]:
    """Where each distinct row first stands, in sorted order, and which of them each row is."""
    narrow = np.ascontiguousarray(codes, np.uint8 if codes.max(initial=0) < 256 else ">u2")
    keys = narrow.view(f"V{narrow.shape[1] * narrow.itemsize}").ravel()
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return first, group


def checked_numbers(name: str, values: ArrayLike, count: int, row_name: RowName) -> Floats:
    """`count` finite numbers, or an error that names the first row without one."""
    given = np.asarray(values)
    _check_count(name, given, count)
    try:
        numbers = given.astype(float)
    except (TypeError, ValueError):
        numbers = np.array([_number_or_nan(value) for value in given])
    if (bad := np.flatnonzero(~(np.abs(numbers) < MAX_MAGNITUDE))).size:
        at = int(bad[0])
        fault = f"over {MAX_MAGNITUDE:g}" if np.isfinite(numbers[at]) else "not a finite number"
        raise InputError(f"{name} in {row_name(at)} is {str(given[at])!r}, which is {fault}.")
    return numbers


def checked_variances(values: ArrayLike, count: int, row_name: RowName = row_number) -> Floats:
    variances = checked_numbers("y_var", values, count, row_name)
    if (negative := np.flatnonzero(variances < 0)).size:
        at = int(negative[0])
        raise InputError(
            f"y_var in {row_name(at)} is {variances[at]:g}, but a variance cannot be negative."
        )
    return variances


def _check_count(name: str, values: NDArray[Any], count: int) -> None:
    if values.shape != (count,):
        raise InputError(f"There are {count:,} sequences, but {name} has shape {values.shape}.")


def _number_or_nan(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
