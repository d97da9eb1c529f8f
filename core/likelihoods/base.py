"""What a likelihood says about a row, given the assay's response eta there."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.families.base import Parameter, Values
from gaugewise.core.measurements import Measurements


@dataclass(frozen=True, eq=False)
class Observed:
    outcome: Floats
    exposure: Floats
    """What sets each row's precision: a reported variance, trials, input reads or sorted reads."""


class Likelihood(ABC):
    """Methods broadcast over leading axes of eta, such as draws, and of the parameter values."""

    name: ClassVar[str]
    eta_is_y: ClassVar[bool] = False

    @abstractmethod
    def read(self, data: Measurements) -> Observed:
        """The table's outcomes, or an error that names the row or the missing column."""

    @abstractmethod
    def exposure(self, y_var: Floats, columns: Mapping[str, Any]) -> Floats | None:
        """The exposure of new rows, if their table has it."""

    def parameters(self, data: Measurements) -> dict[str, Parameter]:
        return {}

    @abstractmethod
    def guess(self, observed: Observed) -> Floats:
        """A rough eta for each row, from that row alone."""

    @abstractmethod
    def log_density(self, eta: Any, values: Values, observed: Observed) -> Any:
        """Of each row. Autograd can differentiate it."""

    @abstractmethod
    def information(self, eta: Floats, values: Values, exposure: Floats) -> Floats:
        """Each row's expected information about eta."""

    @abstractmethod
    def moments(
        self, eta: Floats, values: Values, exposure: Floats, data: Measurements
    ) -> tuple[Floats, Floats]:
        """The value to predict and the variance of its measurement, on the scale of `data.y`."""

    @abstractmethod
    def draw(
        self, eta: Floats, values: Values, exposure: Floats, rng: np.random.Generator
    ) -> Floats:
        """New outcomes."""


def counts(data: Measurements, name: str, likelihood: str, flag: str) -> Floats:
    """A column of whole numbers that are not negative."""
    if name not in data.columns:
        found = ", ".join(data.columns) or "none"
        raise InputError(
            f"The {likelihood} model needs the column {name!r}, which is missing (count columns "
            f"found: {found}). Name the columns with {flag}."
        )
    values = np.asarray(data.columns[name], float)
    for faulty, fault in (
        (~np.isfinite(values), "is missing"),
        (values < 0, "is negative"),
        (values != np.floor(values), "is not a whole number"),
    ):
        if faulty.any():
            at = int(faulty.argmax())
            raise InputError(f"The count {name} in {row_text(data, at)} {fault}: {values[at]:g}.")
    return values


def row_text(data: Measurements, index: int) -> str:
    sequence = data.space.decode(data.codes[index])[0]
    return f"data row {index + 1} ({sequence if len(sequence) <= 40 else sequence[:37] + '...'})"


def on_scale_of_y(
    data: Measurements, score: Floats, mean: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """Carry a prediction of a score, which the counts give for each row, over to the user's y.

    Their y is normally that score in another base or with another origin, which a line recovers.
    """
    spread = score.var()
    slope = np.mean((score - score.mean()) * data.y) / spread if spread > 0 else 1.0
    return data.y.mean() + slope * (mean - score.mean()), slope**2 * variance
