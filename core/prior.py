"""Everything that a Gaussian model assumes before it sees y."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.kernels import Kernel
from gaugewise.core.measurements import Measurements


@dataclass(frozen=True, eq=False)
class Prior:
    """y = m + g(x) + noise, with g ~ GP(0, kernel) and the constant m ~ N(mean, mean_var).

    The noise of a row has variance y_var_scale * y_var + noise_var.
    """

    kernel: Kernel
    noise_var: float
    y_var_scale: float = 1.0
    mean: float = 0.0
    mean_var: float = 0.0

    def __post_init__(self) -> None:
        for name in ("noise_var", "y_var_scale", "mean_var"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise InputError(f"{name} must be finite and not negative, not {value}.")
        if not math.isfinite(self.mean):
            raise InputError(f"mean must be finite, not {self.mean}.")

    def noise(self, data: Measurements) -> Floats:
        """The noise variance of each row."""
        if self.kernel.space != data.space:
            raise InputError(
                f"The prior is on {self.kernel.space!r}, but the data are in {data.space!r}. "
                "Their alphabets and positions must be the same."
            )
        reported = np.zeros(len(data)) if data.y_var is None else data.y_var
        noise = self.y_var_scale * reported + self.noise_var
        if not noise.all():
            raise InputError(
                f"Row {noise.argmin() + 1} would have no noise at all, since noise_var is 0 and "
                "it has no positive reported variance. Let noise_var be learned, or fix it above 0."
            )
        return noise
