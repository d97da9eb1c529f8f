"""What a fit's kernel has learned about sites and letters."""

import numpy as np
import pandas as pd

from gaugewise.core.errors import InputError
from gaugewise.core.kernels import ProductKernel
from gaugewise.core.posterior import Posterior


def sensitivities(fit: Posterior) -> pd.DataFrame:
    """How much of the prior correlation between two sequences a change at each site removes.

    `letter_sensitivity` averages over changes to or from that letter, and `site_sensitivity` over
    all changes. 0 means that other mutations' effects carry over unchanged, and 1 that they must
    be learned afresh. In a sum of kernels, terms count by their variance.
    """
    terms = [term for term in fit.prior.kernel.terms if isinstance(term, ProductKernel)]
    if not terms:
        raise InputError(
            "This kernel treats all sites and letters alike, so it has no sensitivities. Fit a "
            "product kernel, such as jenga."
        )
    space, listed = fit.space, fit.data.library.listed
    correlation = np.zeros_like(terms[0].factors)
    for term in terms:
        sd = np.sqrt(np.diagonal(term.factors, axis1=1, axis2=2))
        sd = np.where(sd > 0, sd, 1)
        correlation += term.variance * term.factors / sd[:, :, None] / sd[:, None, :]
    correlation /= sum(term.variance for term in terms)
    varied = listed & (listed.sum(axis=1, keepdims=True) > 1)
    others = varied[:, None, :] & ~np.eye(space.width, dtype=bool)
    by_letter = 1 - (correlation * others).sum(axis=2) / np.maximum(others.sum(axis=2), 1)
    by_site = (by_letter * varied).sum(axis=1) / np.maximum(varied.sum(axis=1), 1)
    sites, codes = np.nonzero(varied)
    return pd.DataFrame(
        {
            "position": [space.positions[site] for site in sites],
            "letter": [
                space.alphabets[site][code] for site, code in zip(sites, codes, strict=True)
            ],
            "letter_sensitivity": by_letter[varied],
            "site_sensitivity": by_site[sites],
            "sequences": fit.data.library.counts[varied].astype(int),
        }
    )
