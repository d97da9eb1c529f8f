"""Keeping rows in the range of doubles.

A row is a product over sites, so at real lengths its size can be 1e-500 or 1e300. Posteriors are
computed for rows scaled to about unit prior size, and the scale is carried as a logarithm.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Floats, Ints, Mask
from gaugewise.core.errors import RangeError
from gaugewise.core.prior import Prior
from gaugewise.core.rows import Rows

_TINY = 1e-290
_LOG_RANGE = 700.0


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """A row's value is exp(log_scale) * (share * rows(g) + constant * m), for f = m + g."""

    rows: Rows
    share: Floats
    constant: Floats
    log_scale: Floats

    @classmethod
    def of(cls, rows: Rows, prior: Prior) -> ScaledRows:
        if rows.is_sequences:
            ones = np.ones(len(rows))
            return cls(rows, ones, ones, 0 * ones)
        norms = prior.kernel.site_norms(rows)
        unit = Rows(rows.tables / np.where(norms > 0, norms, np.inf)[:, :, None], rows.index)
        log_norm = rows.log_product(norms)[1]
        log_norm[prior.kernel.vanishes_on(rows)] = -np.inf
        sign, log_sum = rows.log_product(rows.sums)
        if prior.mean == 0 and prior.mean_var == 0:
            log_sum[:] = -np.inf
        log_scale = np.maximum(log_norm, log_sum)
        log_scale[log_scale == -np.inf] = 0.0
        scaled = cls(
            unit, np.exp(log_norm - log_scale), sign * np.exp(log_sum - log_scale), log_scale
        )
        if ((prior.kernel.diagonal(unit) < _TINY) & (scaled.share > 0)).any():
            raise RangeError(
                "The prior variance of a coefficient is too small for a double-precision number, "
                "even after rescaling. Ask for lower orders, or for a hierarchical gauge."
            )
        if ((scaled.share < np.sqrt(_TINY)) & (log_norm > -np.inf)).any() and prior.mean_var == 0:
            raise RangeError(
                "The sd of a coefficient is too small beside its fixed mean for double precision. "
                "Let the mean be learned, or fix it at 0."
            )
        return scaled

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | Ints | Mask) -> ScaledRows:
        parts = (self.share[which], self.constant[which], self.log_scale[which])
        return ScaledRows(self.rows[which], *parts)

    def scales(self, sizes: Floats, power: int = 1) -> Floats:
        """exp(log_scale), once results of these `sizes` are known to survive it, to `power`."""
        with np.errstate(divide="ignore"):
            logs = power * np.where(sizes > 0, np.log(sizes) + self.log_scale, 0)
        # The scale must be a double too, or multiplying by it would give 0 or inf.
        worst = np.maximum(np.abs(logs), np.abs(self.log_scale) * (sizes > 0))
        if (lost := worst > _LOG_RANGE).any():
            at = int(lost.argmax())
            raise RangeError(
                f"Coefficient {at + 1} has a size of about 1e{logs[at] / np.log(10):.0f}, at or "
                "past the limit of double-precision numbers. Ask for weights with a column of "
                "scales (rescale=True, or --rescale), or use a hierarchical gauge."
            )
        return np.exp(np.where(sizes > 0, self.log_scale, 0))
