"""The error of the closed form against MCMC on the exact Potts likelihood. See docs/contacts.md.

Alignments of 5 columns and 3 letters are drawn from the prior. The closed form makes three
approximations, measured in turn: a Gaussian likelihood, a Hessian of separate blocks, and
pseudo-likelihood's optimum in place of the likelihood's.
"""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit, logit, softmax

from gaugewise import contacts
from gaugewise.analytic.contacts.laplace import log_bayes_factors, pair_statistics
from gaugewise.core.contacts.mixture import ContactWeights, Mixture
from gaugewise.core.space import Space

SPACE = Space.of("ABC", 5)
N_PAIRS, SIZE, PRIOR, PENALTY = 10, 9, 0.3, 10.0
PRECISIONS = np.array([100.0, 10.0])
SHARES = np.array([[0.95, 0.05], [0.2, 0.8]])
MIXTURE = Mixture(
    np.zeros((2, SIZE)), np.outer(PRECISIONS, np.ones(SIZE)), ContactWeights(np.log(SHARES))
)


def exact_mode(potts: contacts.Potts) -> tuple[np.ndarray, np.ndarray]:
    """The optimum of the penalised likelihood and the full Hessian there, by Newton's method."""
    alignment, codes, w = potts.alignment, SPACE.all_codes(), np.zeros(N_PAIRS * SIZE)
    (i, j), n = alignment.pairs, alignment.n_sequences
    design = np.eye(SIZE)[3 * codes[:, i] + codes[:, j]].reshape(len(codes), -1)
    base = alignment.independent_fields[np.arange(SPACE.length), codes].sum(axis=1)
    for _ in range(30):
        p = softmax(base + design @ w)
        hessian = n * np.cov(design.T, aweights=p, bias=True) + PENALTY * np.eye(len(w))
        w += np.linalg.solve(hessian, potts.counts.ravel() - n * p @ design - PENALTY * w)
    return w, hessian


def full_laplace(w: np.ndarray, hessian: np.ndarray) -> np.ndarray:
    """Contact probabilities under the whole Hessian, summed over every choice of components."""
    choices = np.array(list(itertools.product([0, 1], repeat=N_PAIRS)))
    marginal, slope, logs = [1 - PRIOR, PRIOR] @ SHARES, hessian @ w, []
    for choice in choices:
        t = PRECISIONS[choice].repeat(SIZE)
        precision = hessian + np.diag(t - PENALTY)
        fit = slope @ np.linalg.solve(precision, slope) - np.linalg.slogdet(precision)[1]
        logs.append((fit + np.log(t).sum()) / 2 + np.log(marginal[choice]).sum())
    return softmax(logs) @ (PRIOR * SHARES[1] / marginal)[choices]


def errors(n_rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    wide = rng.random(N_PAIRS) < [1 - PRIOR, PRIOR] @ SHARES[:, 1]
    planted = rng.normal(size=(N_PAIRS, 3, 3)) / np.sqrt(PRECISIONS[wide.astype(int), None, None])
    alignment = contacts.sample_potts(SPACE, rng.normal(0, 0.5, (5, 3)), planted, n_rows, seed)
    vars(alignment)["weights"] = np.ones(n_rows)  # The rows are independent, though many repeat.
    with contacts.potts_contacts(alignment, MIXTURE, PRIOR):
        tree = pm.sample(2000, chains=2, random_seed=seed, nuts_sampler="nutpie", progressbar=False)
    exact = tree.posterior["contact"].mean(("chain", "draw")).values
    potts = contacts.fit_potts(alignment, penalty=PENALTY)
    w, hessian = exact_mode(potts)
    found = {"Laplace": full_laplace(w, hessian)}
    for name, mode in (("+ blocks", w), ("+ pseudo-likelihood", potts.couplings)):
        pairs, _ = pair_statistics(potts.counts, mode, PENALTY)
        found[name] = expit(logit(PRIOR) + log_bayes_factors(pairs, MIXTURE))
    return pd.DataFrame(found).sub(exact, axis=0).abs().assign(rows=n_rows)


if __name__ == "__main__":
    table = pd.concat(errors(n_rows, seed) for n_rows in (100, 1000) for seed in range(2))
    print(table.groupby("rows").agg(["mean", "max"]).round(3).to_string())
