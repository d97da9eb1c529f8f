"""Choosing the next experiment: unmeasured sequences, best first."""

from __future__ import annotations

import numpy as np
import pandas as pd

from gaugewise.core.arrays import Codes
from gaugewise.core.basis import grid_size
from gaugewise.core.errors import InputError
from gaugewise.core.measurements import distinct_rows
from gaugewise.core.posterior import Posterior
from gaugewise.core.rows import Rows
from gaugewise.core.space import Sequences

CRITERIA = ("mean", "upper", "chance")
_WHOLE_GRID = 200_000
_NEIGHBOURS = 10_000


def rank(
    fit: Posterior,
    candidates: Sequences | Codes | None = None,
    by: str = "mean",
    *,
    reference: str | float | None = None,
    top: int | None = 100,
    minimise: bool = False,
) -> pd.DataFrame:
    """Rank the unmeasured candidates by posterior `mean`, `upper` bound or `chance`.

    `chance` is that of beating `reference`: a sequence, by default the wild type or else the best
    one measured, or a value. Without `candidates`, all sequences of the library's letters are
    ranked if they are few, and otherwise the single mutants of the best sequences measured.
    With `minimise`, lower is better. Numbers are on the fit's `scale`.
    """
    if by not in CRITERIA:
        raise InputError(f"Cannot rank by {by!r}. Choose from {', '.join(CRITERIA)}.")
    if top is not None and top < 1:
        raise InputError(f"The number of sequences to list must be at least 1, not {top}.")
    space, sign = fit.space, -1.0 if minimise else 1.0
    if candidates is None:
        codes, origin = _propose(fit, sign)
    else:
        is_codes = isinstance(candidates, np.ndarray) and candidates.dtype == np.int16
        codes = np.asarray(candidates) if is_codes else space.encode(candidates)
        origin = "the candidates given"
    first, _ = distinct_rows(np.concatenate([fit.data.distinct, codes]))
    new = np.sort(first[first >= len(fit.data.distinct)]) - len(fit.data.distinct)
    if not len(new):
        raise InputError(f"There is nothing to rank: all of {origin} have been measured.")
    note = f"Ranked {len(new):,} unmeasured sequences among {origin}, by {by}."
    codes, chance = codes[new], None
    if by == "mean":
        score = sign * fit.means(Rows.sequences(space, codes))
    elif by == "upper":
        score = sign * fit.summary(Rows.sequences(space, codes))["lower" if minimise else "upper"]
    else:
        against, name = _reference(fit, reference, sign)
        above = fit.chance_above(codes, against)
        score = chance = np.where(
            (codes == against).all(axis=1) & (np.ndim(against) > 0),
            0,
            1 - above if minimise else above,
        )
        note += f" The reference is {name}."
    best = np.argsort(-np.asarray(score), kind="stable")[:top]
    table = fit.summary(Rows.sequences(space, codes[best]))
    if by == "upper":  # The few listed may get exact sds where the many had sampled ones.
        order = np.argsort(
            -sign * table["lower" if minimise else "upper"].to_numpy(), kind="stable"
        )
        best, table = best[order], table.iloc[order].reset_index(drop=True)
    table.insert(0, "sequence", space.decode(codes[best]))
    if chance is not None:
        table["chance"] = chance[best]
    table["scale"] = fit.scale
    table.attrs["method"] = note
    return table


def _best_measured(fit: Posterior, sign: float, count: int) -> Codes:
    """By posterior mean, among the rows with the best raw values."""
    rows = np.argsort(-sign * fit.data.y)[: 20 * count + 200]
    codes = fit.data.distinct[np.unique(fit.data.group[rows])]
    return codes[np.argsort(-sign * fit.means(Rows.sequences(fit.space, codes)))[:count]]


def _propose(fit: Posterior, sign: float) -> tuple[Codes, str]:
    letters = fit.data.library.averaged
    if grid_size(letters) <= _WHOLE_GRID:
        codes = np.zeros((1, 0), np.int16)
        for allowed in letters:
            own = np.flatnonzero(allowed).astype(np.int16)
            codes = np.c_[np.repeat(codes, len(own), axis=0), np.tile(own, len(codes))]
        return codes, "all sequences of the library's letters"
    sites, changes = np.nonzero(letters)
    parents = _best_measured(fit, sign, max(1, _NEIGHBOURS // len(sites)))
    codes = np.repeat(parents[:, None, :], len(sites), axis=1)
    codes[:, np.arange(len(sites)), sites] = changes
    return codes.reshape(
        -1, len(letters)
    ), f"the single mutants of the {len(parents)} best measured"


def _reference(
    fit: Posterior, reference: str | float | None, sign: float
) -> tuple[Codes | float, str]:
    if reference is None:
        wild_type = fit.data.library.wild_type
        codes = _best_measured(fit, sign, 1)[0] if wild_type is None else wild_type
    elif isinstance(reference, str):
        codes = fit.space.encode([reference], lambda _: "the reference")[0]
    else:
        return float(reference), f"the value {reference:g}"
    return codes, fit.space.decode(codes)[0]
