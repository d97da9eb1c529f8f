"""The hyperparameters of a Gaussian model of some data: which are fixed, and their priors."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.families import Family, Parameter
from gaugewise.core.families.base import Values
from gaugewise.core.kernels import Kernel
from gaugewise.core.measurements import Measurements
from gaugewise.core.prior import Prior

MEAN_SPREAD = 10.0
"""The prior sd of a learned mean, in sds of y."""
NOISE_FLOOR = 1e-6
"""The least noise variance that is learned, as a share of y's variance."""


@dataclass(frozen=True, eq=False)
class Hyperparameters:
    """A family's parameters, with `noise_var`, `y_var_scale` and `mean`, scaled to the data."""

    family: Family
    data: Measurements
    fix: Mapping[str, ArrayLike]

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        kernel = self.family.parameters(self.data.library, self.data.y_scale**2)
        return {**kernel, **noise_parameters(self.data)}

    @cached_property
    def fixed(self) -> dict[str, Floats]:
        known = {**self.parameters, "mean": Parameter("identity", 0.0, (1.0,))}
        known.setdefault("y_var_scale", Parameter("log", 1.0, (1.0,)))
        for name in self.fix:
            if name not in known:
                raise InputError(
                    f"Cannot fix {name!r}: with the {self.family.name} kernel, the parameters "
                    f"are {', '.join(known)}."
                )
        return {name: known[name].checked(name, value) for name, value in self.fix.items()}

    @cached_property
    def free(self) -> dict[str, Parameter]:
        return {name: p for name, p in self.parameters.items() if name not in self.fixed}

    def typical(self) -> dict[str, Floats]:
        """The fixed values, and the prior's centre for the others."""
        return {**{name: np.asarray(p.typical) for name, p in self.free.items()}, **self.fixed}

    def prior(self, values: Values, kernel: Kernel | None = None) -> Prior:
        """The prior at these values. A mean that is not fixed is left to be integrated out."""
        prior = Prior(
            kernel or self.family.kernel(values, self.data.library),
            float(values["noise_var"]),
            float(values.get("y_var_scale", 0.0)),
        )
        if "mean" in self.fixed:
            return replace(prior, mean=float(self.fixed["mean"]))
        spread = MEAN_SPREAD * self.data.y_scale
        return replace(prior, mean=float(self.data.y.mean()), mean_var=spread**2)


def noise_parameters(data: Measurements) -> dict[str, Parameter]:
    """The noise variance is y_var_scale * y_var + noise_var."""
    variance = data.y_scale**2
    parameters = {"noise_var": Parameter("log", 0.1 * variance, (3.0,), NOISE_FLOOR * variance)}
    if data.y_var is not None:
        # Reported variances can exceed that of y itself, and must then start scaled down.
        typical = min(1.0, 0.5 * variance / max(float(np.median(data.y_var)), 1e-300))
        parameters["y_var_scale"] = Parameter("log", typical, (2.0,))
    return parameters
