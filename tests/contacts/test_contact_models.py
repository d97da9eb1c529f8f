import numpy as np
import pytest
from contacts.contact_cases import random_alignment, random_mixture, random_pairs
from scipy.special import expit, logit, logsumexp

from gaugewise.analytic.contacts.laplace import coupling_posterior, log_bayes_factors

pytestmark = pytest.mark.slow


def test_mcmc_agrees_with_the_closed_form_and_not_with_a_wrong_one():
    import arviz as az
    import pymc as pm

    from gaugewise.models.contacts import laplace_contacts

    pairs, mixture, prior = random_pairs(3, 9), random_mixture(9), np.array([0.2, 0.5, 0.7])
    with laplace_contacts(pairs, mixture, prior):
        tree = pm.sample(4000, chains=2, random_seed=0, nuts_sampler="nutpie", progressbar=False)
    draws = tree.posterior.to_dataset()

    def z(sampled, expected):
        error = az.mcse(sampled.rename("x").to_dataset())["x"].values
        return np.abs((sampled.mean(("chain", "draw")).values - expected) / error).max()

    def worst(pairs):
        found = [z(draws.contact, expit(logit(prior) + log_bayes_factors(pairs, mixture)))]
        for k in range(3):
            posterior, w = coupling_posterior(pairs, k, mixture, prior[k]), draws.couplings[:, :, k]
            mean, sd = posterior.moments(np.eye(9))
            below = (w < posterior.quantile(np.eye(9), 0.1)).astype(float)
            found += [z(w, mean), z((w - mean) ** 2, sd**2), z(below, 0.1)]
        return found

    assert max(worst(pairs)) < 4
    wrong = worst(type(pairs)(2 * pairs.depths, pairs.marginals, pairs.modes, pairs.penalties))
    assert min(wrong[0], max(wrong[1:])) > 4


def test_the_exact_likelihood_matches_a_sum_over_sequences():
    from gaugewise.models.contacts import potts_contacts

    alignment = random_alignment("AB", 3, 12, gaps=0.2)
    w = np.random.default_rng(0).normal(size=(3, 2, 2))

    def energy(row, sites):
        pairs = enumerate(zip(*alignment.pairs, strict=True))
        coupled = sum(w[k, row[i], row[j]] for k, (i, j) in pairs if i in sites and j in sites)
        return coupled + sum(alignment.independent_fields[i, row[i]] for i in sites)

    expected = 0.0
    for row, weight in zip(alignment.codes, alignment.weights, strict=True):
        sites = list(np.flatnonzero(row < 2))
        every = logsumexp([energy(other, sites) for other in alignment.space.all_codes()])
        expected += weight * (energy(row, sites) - every + (3 - len(sites)) * np.log(2))
    model = potts_contacts(alignment, random_mixture(4), 0.3)
    value = model.compile_logp([model["potts"]])({"couplings": w.reshape(3, 4)})
    assert value == pytest.approx(expected)
