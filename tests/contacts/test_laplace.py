import numpy as np
import pytest
from contacts.contact_cases import dense_hessian, random_mixture, random_pairs
from scipy.special import logsumexp, softmax

from gaugewise.analytic.contacts import distances, laplace
from gaugewise.analytic.contacts.learning import MixtureObjective, learn_mixture
from gaugewise.core.contacts.mixture import ContactWeights, DistanceWeights, Mixture, PairStatistics


def dense_component(pairs, k, mean, t):
    hessian = dense_hessian(pairs, k)
    precision = hessian + np.diag(t - pairs.penalties[k])
    centre = np.linalg.solve(precision, hessian @ pairs.modes[k] + t * mean)
    energy = np.log(t).sum() - t @ mean**2 - np.linalg.slogdet(precision)[1]
    return (energy + centre @ precision @ centre) / 2, centre, np.linalg.inv(precision)


@pytest.mark.parametrize("size", [4, 400])
def test_woodbury_forms_match_dense_algebra(size):
    pairs, mixture = random_pairs(2, size), random_mixture(size)
    parts = zip(mixture.means, mixture.precisions, strict=True)
    dense = [dense_component(pairs, 1, mean, t) for mean, t in parts]
    energies, centres, covariances = map(np.array, zip(*dense, strict=True))
    assert laplace.component_evidence(pairs, mixture)[1] == pytest.approx(energies, abs=1e-9)
    g = softmax(mixture.weights.gamma, axis=1)
    bayes = logsumexp(energies, b=g[1]) - logsumexp(energies, b=g[0])
    assert laplace.log_bayes_factors(pairs, mixture)[1] == pytest.approx(bayes)

    rows = np.random.default_rng(0).normal(size=(3, size))
    shares = softmax(energies + np.log([0.7, 0.3] @ g))
    second = np.einsum("k,kde->de", shares, covariances + centres[:, :, None] * centres[:, None])
    mean, sd = laplace.coupling_posterior(pairs, 1, mixture, 0.3).moments(rows)
    assert mean == pytest.approx(rows @ (shares @ centres))
    assert sd**2 + mean**2 == pytest.approx(np.diag(rows @ second @ rows.T))


def test_the_repair_gives_a_distribution_and_an_empty_pair_its_prior():
    counts = np.array([[5.0, 5.0], [1.0, 9.0], [0.0, 0.0]])
    pairs, clipped = laplace.pair_statistics(
        counts, np.array([[-0.1, -0.1], [0.3, -0.3], [1, 2]]), 10
    )
    assert pairs.marginals[:2] == pytest.approx(np.array([[0.5, 0.5], [0, 1]]))
    assert clipped == pytest.approx([0, 0.2, 0])
    evidence = laplace.component_evidence(pairs, random_mixture(2))
    assert np.isfinite(evidence).all()
    assert evidence[2] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("n_components", [2, 4])
@pytest.mark.parametrize("by_distance", [False, True])
def test_training_gradient_matches_finite_differences(n_components, by_distance):
    rng = np.random.default_rng(0)
    states = rng.uniform(4, 14, 20)
    objective = MixtureObjective(
        random_pairs(20, 4), states if by_distance else states < 8, n_components
    )
    x = objective.start(rng)
    x += rng.normal(0, 0.3, len(x))
    numeric = [(objective(x + h)[0] - objective(x - h)[0]) / 2e-5 for h in 1e-5 * np.eye(len(x))]
    assert objective(x)[1] == pytest.approx(numeric, rel=1e-5, abs=1e-8)


def planted_pairs(mixture, states, rng, depth=2000.0, penalty=3.0):
    """Couplings from the prior, and the modes that a Gaussian likelihood would give for them."""
    n, size = len(states), mixture.means.shape[1]
    k = (mixture.weights.log_weights(states) + rng.gumbel(size=(n, len(mixture.means)))).argmax(1)
    w = rng.normal(mixture.means[k], mixture.precisions[k] ** -0.5)
    noisy, curvature = w + rng.normal(0, (size / depth) ** 0.5, w.shape), depth / size
    modes = (noisy - noisy.mean(axis=1, keepdims=True)) * curvature / (curvature + penalty)
    return PairStatistics(np.full(n, depth), np.full(w.shape, 1 / size), modes, np.full(n, penalty))


@pytest.mark.parametrize("by_distance", [False, True])
def test_training_recovers_a_planted_mixture(by_distance):
    rng, size, n = np.random.default_rng(0), 16, 8000
    states = rng.uniform(3, 15, n)
    weights = DistanceWeights(np.array([0.8]), np.array([8.0]))
    if not by_distance:
        states, weights = states < 8, ContactWeights(np.array([[0, -2.0], [0, 1.0]]))
    mean = 0.1 * (-1.0) ** np.arange(size)
    truth = Mixture(np.array([0 * mean, mean]), np.array([[400.0] * size, [25.0] * size]), weights)
    pairs = planted_pairs(truth, states, rng)
    held_out = pairs[:1000], states[:1000]
    learned, monitor = learn_mixture((pairs[1000:], states[1000:]), 2, held_out, tolerance=1e-9)
    assert monitor
    # About 2,500 pairs come from the wide component; the tolerances are four standard errors.
    assert learned.means[1] - learned.means[1].mean() == pytest.approx(mean, abs=4 * 0.22 / 50)
    assert np.log(learned.precisions).mean(axis=1) == pytest.approx(np.log([400, 25]), abs=0.1)
    assert np.exp(learned.weights.log_weights(states)) == pytest.approx(
        np.exp(weights.log_weights(states)), abs=4 * 0.5 / 50
    )


def test_distance_posterior_is_prior_times_likelihood():
    base, pairs = random_mixture(4), random_pairs(1, 4)
    mixture = Mixture(base.means, base.precisions, DistanceWeights(np.ones(2), np.array([10, 6.0])))
    r = distances.CENTRES
    counts = distances.count_distances(np.full(len(r), 30), r)
    posterior = distances.distance_posterior(
        pairs, mixture, counts, np.array([30]), np.array([0.2])
    )
    g = softmax(np.column_stack([0 * r, 10 - r, 16 - 2 * r]), axis=1)
    prior = np.where(r < 8, 0.2 / (r < 8).sum(), 0.8 / (r > 8).sum())
    expected = prior * (g @ np.exp(laplace.component_evidence(pairs, mixture)[0]))
    assert posterior[0] == pytest.approx(expected / expected.sum())
    assert distances.distance_quantile(posterior, posterior[0, :5].sum()) == pytest.approx(8)
