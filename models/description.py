"""What a model of this collection records about itself, so that its draws read as weights."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.expansion import Expansion
from gaugewise.core.gauges import Gauge
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.prior import Prior

ATTRIBUTE = "gaugewise_description"
DERIVED = ("latent", "weights")
"""Large deterministic variables, which are cheaper to work out after sampling than to store."""


@dataclass(frozen=True, eq=False)
class LatentTerm:
    """The latent gains `expansion` applied to gain * variable - shear * (mean - origin)."""

    variable: str
    expansion: Expansion
    shear: Floats
    origin: float = 0.0
    gain: Floats | None = None


@dataclass(frozen=True, eq=False)
class Description:
    data: Measurements
    prior: Prior
    """The prior itself if it is fixed, and otherwise that at the starting values."""
    gauge: Gauge
    terms: tuple[LatentTerm, ...]
    observation: Observation | None
    """None when the user supplies the likelihood."""
    kernel_name: str = "given"
    fixed: Mapping[str, Floats] = field(default_factory=dict)
    sampled: tuple[str, ...] = ()
    """The parameters, other than the weights and the mean, that have priors."""
    form: str = "kronecker"
    interactions: str | None = None
    own_variables: tuple[str, ...] = ()
    added_variables: tuple[str, ...] = ()
    """Random variables and potentials that the user added."""
    notes: tuple[str, ...] = ()

    @property
    def why_no_closed_form(self) -> str | None:
        if self.observation is None or self.added_variables:
            return f"it was extended with {', '.join(self.added_variables) or 'its own likelihood'}"
        if not self.observation.is_gaussian:
            return f"its likelihood is {self.observation.name}"
        if self.interactions:
            return f"its interactions have a {self.interactions} prior"
        return "its hyperparameters are sampled" if self.sampled else None


def description_of(model: Any) -> Description:
    if not hasattr(model, ATTRIBUTE):
        raise InputError(
            "This model was not built by gaugewise.models, so its weights cannot be found. Build "
            "it with `weight_space` or `regression`, and extend it inside `with model:`."
        )
    return getattr(model, ATTRIBUTE)


def random_parts(model: Any) -> tuple[str, ...]:
    return tuple(str(variable.name) for variable in (*model.basic_RVs, *model.potentials))
