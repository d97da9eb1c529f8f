"""From a prior and a gauge to a regularizer, and back."""

import itertools
import math

import brute
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from paper import cases
from paper.cases import close, finite_lambdas, lambdas, make_pi, pi_kinds, rngs, spaces

import gaugewise as gw
from gaugewise import regularizers
from gaugewise.analytic import penalised
from gaugewise.core.regularizers.from_prior import gauge_freedom_draws

quick = settings(max_examples=30)
full_rank = st.sampled_from(cases.FULL_RANK)


def check_forms(regularizer, expected, rng):
    """Entries, dense, sparse and operator are one matrix."""
    close(regularizer.dense(), expected)
    close(regularizer.sparse().toarray(), expected)
    vector = rng.normal(size=len(expected))
    close(regularizer.operator() @ vector, expected @ vector)
    names, (rows, columns) = regularizer.features.labels, rng.integers(len(vector), size=(2, 4))
    entries = regularizer.entries([names[i] for i in rows], [names[j] for j in columns])
    close(entries, expected[np.ix_(rows, columns)])
    close(regularizer.entry(names[-1], names[-1]), expected[-1, -1])


def marginalization(space, lam, pi):
    """Theorem 2's B, one row for each feature and each of its free sites."""
    words, eta = brute.words(space).tolist(), 1 if math.isinf(lam) else lam / (1 + lam)
    rows = []
    for (at, word), site in itertools.product(enumerate(words), range(space.length)):
        if not word[site]:
            rows.append(row := np.zeros(len(words)))
            row[at] = eta - 1
            for c, chance in enumerate(pi[site]):
                row[words.index([*word[:site], c + 1, *word[site + 1 :]])] = eta * chance
    return np.array(rows)


def induced(phi, matrix):
    return phi @ np.linalg.solve(matrix, phi.T)


def selected(phi, matrix):
    return np.linalg.solve(matrix, phi.T) @ np.linalg.solve(induced(phi, matrix), phi)


def decay(space, matrix):
    distance = brute.pairwise_matrix(space, lambda x, y: np.not_equal(x, y).sum())
    means = np.array([matrix[distance == d].mean() for d in range(space.length + 1)])
    return means / means[0]


def places(space, regularizer):
    return [cases.labels(space).index(name) for name in regularizer.features.labels]


@settings(max_examples=40)
@given(spaces(2), full_rank, lambdas, pi_kinds, rngs)
def test_theorem_1(space, name, lam, kind, rng):
    kernel, matrix = brute.kernel_and_matrix(name, space, rng)
    pi, phi = make_pi(space, kind, rng), brute.one_hot(space)
    regularizer = gw.Regularizer.for_prior(kernel, gw.Gauge.lambda_pi(lam, pi))
    b = marginalization(space, lam, pi)
    check_forms(regularizer, phi.T @ np.linalg.solve(matrix, phi) + b.T @ b, rng)
    close(induced(phi, regularizer.dense()), matrix, 1e-7)
    close(selected(phi, regularizer.dense()), cases.projection(space, lam, pi), 1e-6)
    close(regularizer.correlation_decay(), decay(space, matrix))


@quick
@given(spaces(), lambdas, pi_kinds, rngs)
def test_theorem_2(space, lam, kind, rng):
    pi, words = make_pi(space, kind, rng), brute.words(space)
    kernel = gw.ProductKernel.geometric(space, 0.5)
    regularizer = gw.Regularizer.for_prior(kernel, gw.Gauge.lambda_pi(lam, pi))
    z, b = regularizer.gauge_block(words, words), regularizer.constraints().toarray()
    close(z, marginalization(space, lam, pi).T @ marginalization(space, lam, pi))
    close(b.T @ b, z)
    close(z @ brute.gauge_subspace(lam, pi), 0)
    assert np.linalg.matrix_rank(z, 1e-9) == len(words) - space.n_sequences


@pytest.mark.parametrize("name", cases.FULL_RANK)
@settings(max_examples=8)
@given(space=spaces(2), rng=rngs)
def test_prior_term(name, space, rng):
    """Theorems 3 and 4, Lemmas 8, 10 and 11, and Corollaries 3 to 5."""
    kernel, matrix = brute.kernel_and_matrix(name, space, rng)
    phi, words = brute.one_hot(space), brute.words(space)
    block = gw.Regularizer.for_prior(kernel, "zero-sum").prior_block(words, words)
    close(block, phi.T @ np.linalg.solve(matrix, phi))


def test_entries_at_length_240_follow_theorem_3_and_corollary_5():
    space, left, right = gw.Space.of("protein", 240), "3=A 9=C 200=D", "3=A 9=E"
    m, u, j, beta = 2, 3, 1, 0.9
    entry = gw.Regularizer.for_prior(gw.ProductKernel.geometric(space, beta), "zero-sum").entry
    expected = 20.0**-u * (20 / (1 + 19 * beta)) ** 240 * (1 + 18 * beta) * -beta / (1 - beta) ** 2
    assert entry(left, right) == pytest.approx(expected, rel=1e-9)
    kernel = gw.GradedKernel.variance_components(space, np.ones(241))
    polynomials = [1, 18, -19]  # (1 + 19 z) (1 - z)
    assert gw.krawtchouk(j, m, 20) == polynomials
    expected = sum(w * math.comb(240, k) * 19**k for k, w in enumerate(polynomials)) / 20 ** (u + m)
    assert gw.Regularizer.for_prior(kernel, "zero-sum").entry(left, right) == pytest.approx(
        expected
    )


@quick
@given(spaces(2), full_rank, rngs)
def test_own_subspace(space, name, rng):
    """Definition 2 and Lemmas 1, 2 and 7, for a gauge of no family."""
    kernel, matrix = brute.kernel_and_matrix(name, space, rng)
    phi = brute.one_hot(space)
    freedoms = scipy.linalg.null_space(phi)
    span = phi.T + freedoms @ rng.normal(size=(freedoms.shape[1], len(phi)))
    gauge, expected = gw.LinearGauge.from_span(space, span), span @ np.linalg.solve(phi @ span, phi)
    close(gauge.projection, expected)
    close(gauge.fix(weights := rng.normal(size=len(span))), expected @ weights)
    constrained = gw.LinearGauge.from_constraints(space, scipy.linalg.null_space(span.T).T)
    close(constrained.projection, expected)
    regularizer, leaving = gw.Regularizer.for_prior(kernel, gauge), np.eye(len(span)) - expected
    check_forms(regularizer, phi.T @ np.linalg.solve(matrix, phi) + leaving.T @ leaving, rng)
    close(span.T @ regularizer.dense() @ freedoms, 0, 1e-7)
    reported = gw.Regularizer.from_matrix(space, regularizer.dense())
    close(reported.selected_gauge().projection, expected, 1e-6)
    close(reported.induced_covariance(), matrix, 1e-6)


@settings(max_examples=40)
@given(spaces(2), full_rank, lambdas, pi_kinds, st.floats(0.05, 3), rngs)
def test_four_estimators_coincide(space, name, lam, kind, noise, rng):
    """Figure 1, with Lemmas 3 to 5 and Remarks 1 and 2."""
    kernel, _ = brute.kernel_and_matrix(name, space, rng)
    pi, phi, names = make_pi(space, kind, rng), brute.one_hot(space), cases.labels(space)
    (data, cells), gauge = brute.measurements(space, rng), gw.Gauge.lambda_pi(lam, pi)
    regularizer = gw.Regularizer.for_prior(kernel, gauge)
    optimum = gw.penalised_weights(data, regularizer, noise)[names]
    covariance = np.linalg.inv(phi[cells].T @ phi[cells] / noise + regularizer.dense())
    process = gw.GaussianProcess(data, gw.Prior(kernel, noise, y_var_scale=0))
    close(covariance @ phi[cells].T @ data.y / noise, optimum, 1e-7)
    close(process.weights(gauge, features=names)["mean"], optimum, 1e-7)
    close(gw.penalised_function(data, kernel, noise), phi @ optimum, 1e-7)
    p = cases.projection(space, lam, pi)
    close(process.weight_covariance(gauge, features=names), p @ covariance @ p.T, 1e-7)


def test_matrix_free_regression_equals_the_normal_equations(monkeypatch):
    monkeypatch.setattr(penalised, "_DIRECT_LIMIT", 0)
    space, rng = brute.MIXED, np.random.default_rng(0)
    data, cells = brute.measurements(space, rng)
    kernel, design = brute.kernel_and_matrix("jenga", space, rng)[0], brute.one_hot(space)[cells]
    for regularizer in (gw.Regularizer.for_prior(kernel, "zero-sum"), gw.Regularizer.ridge(space)):
        normal = design.T @ design + 0.3 * regularizer.dense()
        expected = np.linalg.solve(normal, design.T @ data.y)
        close(gw.penalised_weights(data, regularizer, 0.3), expected, 1e-7)


@settings(max_examples=25)
@given(
    spaces(3),
    st.sampled_from(["additive", "pairwise", "graded", "neighbour", "gnk"]),
    pi_kinds,
    rngs,
)
def test_low_order_priors(space, name, kind, rng):
    kernel, matrix = brute.kernel_and_matrix(name, space, rng)
    gauge = gw.Gauge.hierarchical(pi := make_pi(space, kind, rng))
    regularizer = gw.Regularizer.for_prior(kernel, gauge)
    kept = places(space, regularizer)
    phi, b = brute.one_hot(space)[:, kept], marginalization(space, math.inf, pi)[:, kept]
    assert len(kept) == regularizer.size < len(brute.words(space))
    check_forms(regularizer, phi.T @ np.linalg.pinv(matrix, 1e-10) @ phi + b.T @ b, rng)
    close(induced(phi, regularizer.dense()), matrix, 1e-7)
    data, _ = brute.measurements(space, rng)
    optimum = gw.penalised_weights(data, regularizer, 0.4)
    process = gw.GaussianProcess(data, gw.Prior(kernel, 0.4, y_var_scale=0), "dense")
    close(process.weights(gauge, features=optimum.index)["mean"], optimum, 1e-7)


@quick
@given(spaces(), lambdas, pi_kinds, rngs)
def test_a_matrix_reports_its_gauge_and_prior(space, lam, kind, rng):
    pi, phi = make_pi(space, kind, rng), brute.one_hot(space)
    matrix, b = (
        brute.random_covariance(rng, len(phi)) + np.eye(len(phi)),
        marginalization(space, lam, pi),
    )
    penalty = phi.T @ np.linalg.solve(matrix, phi) + b.T @ b
    regularizer = gw.Regularizer.from_matrix(space, penalty)
    check_forms(regularizer, penalty, rng)
    close(regularizer.induced_covariance(), matrix, 1e-7)
    close(regularizer.correlation_decay(), decay(space, matrix), 1e-7)
    found = regularizer.selected_gauge()
    assert found.lam == pytest.approx(lam, rel=1e-5)
    if lam:
        close(np.concatenate(found.pi), np.concatenate(pi), 1e-6)


@quick
@given(spaces(), finite_lambdas, st.sampled_from(["uneven", "uniform"]), rngs)
def test_theorem_5(space, lam, kind, rng):
    pi, phi = make_pi(space, kind, rng), brute.one_hot(space)
    matrix = np.diag(brute.kron([np.r_[1, lam * site] for site in pi]))
    regularizer = gw.Regularizer.lambda_pi(space, lam, pi)
    check_forms(regularizer, matrix, rng)
    close(regularizer.induced_covariance(), induced(phi, matrix))
    gauge = gw.LinearGauge.of(regularizer.selected_gauge().on(space))
    close(gauge.projection, selected(phi, matrix), 1e-7)


@quick
@given(spaces(), st.booleans(), rngs)
def test_theorem_6(space, ridge, rng):
    penalties = np.ones(space.length + 1) if ridge else rng.uniform(0.3, 5, space.length + 1)
    regularizer = (
        gw.Regularizer.ridge(space) if ridge else gw.Regularizer.by_order(space, penalties)
    )
    matrix, phi = np.diag(penalties[cases.orders(space)]), brute.one_hot(space)
    check_forms(regularizer, matrix, rng)
    close(regularizer.induced_covariance(), induced(phi, matrix))
    close(regularizer.correlation_decay(), decay(space, induced(phi, matrix)))
    gauge = regularizer.selected_gauge()
    if ridge and not np.ptp(space.sizes):
        assert gauge == gw.Gauge.lambda_pi(space.width)
    linear = gw.LinearGauge.of(gauge.on(space)) if isinstance(gauge, gw.Gauge) else gauge
    close(linear.projection, selected(phi, matrix), 1e-7)


@quick
@given(spaces(equal=True), rngs)
def test_corollary_1(space, rng):
    """With Lemma 9, Theorem 6's lambdas and the bound of A.5."""
    length, size, tau = space.length, space.width, rng.uniform(0.2, 2, space.length + 1)
    by_order = gw.Regularizer.by_order(space, 1 / tau).kernel.variance_by_order()
    kernel, phi = gw.GradedKernel.variance_components(space, by_order), brute.one_hot(space)
    close(kernel.dense(), phi * tau[cases.orders(space)] @ phi.T)
    for k, found in enumerate(kernel.lambdas):
        terms = [math.comb(length - k, j - k) * tau[j] / size**j for j in range(k, length + 1)]
        close(found, sum(terms))
        bound = kernel.lambdas[-2] + (length - k - 1) * tau[-2] / size ** (length - 1)
        assert k == length or found > bound - 1e-12
    assert (np.diff(kernel.lambdas) < 0).all()
    answer = regularizers.has_diagonal_regularizer(kernel)
    assert answer.exists
    close(answer.weight_variances, tau)


def test_corollary_1_says_no_or_that_rounding_decides():
    kernel = gw.GradedKernel.from_lambdas(gw.Space.of("binary", 2), [3, 2.5, 1])
    answer = regularizers.has_diagonal_regularizer(kernel)
    assert answer.exists is False
    close(answer.weight_variances, [-1, 3, 4])
    kernel = gw.GradedKernel.from_lambdas(gw.Space.of("dna", 55), (2 / 3) ** np.arange(56))
    assert regularizers.has_diagonal_regularizer(kernel).exists is None


def test_penalties_on_some_features_only():
    """The GNK regularizer, with a shared neighbourhood, and a penalty by order that stops at 1."""
    space, rng = brute.MIXED, np.random.default_rng(0)
    sets = [[1, 2], [1, 2], [3]]
    gnk = brute.pairwise_matrix(space, lambda x, y: (x[:2] == y[:2]) + (x[2] == y[2]) * 1.0)
    additive = brute.pairwise_matrix(space, lambda x, y: 1 / 2 + np.equal(x, y).sum() / 5)
    for regularizer, matrix in [
        (gw.Regularizer.gnk(space, sets), gnk),
        (gw.Regularizer.by_order(space, [2, 5]), additive),
    ]:
        check_forms(regularizer, np.diag(np.diag(regularizer.dense())), rng)
        phi = brute.one_hot(space)[:, places(space, regularizer)]
        close(induced(phi, regularizer.dense()), matrix)
        close(regularizer.induced_covariance(), matrix)
        data, cells = brute.measurements(space, rng)
        expected = brute.posterior(matrix, cells, data, gw.Prior(regularizer.kernel, 0.3, 0))[0]
        close(phi @ gw.penalised_weights(data, regularizer, 0.3), expected)


@quick
@given(st.integers(1, 4), rngs)
def test_theorem_8(length, rng):
    space, rho = gw.Space.of("binary", length), rng.uniform(0.2, 5, length)
    penalty = np.diag(brute.kron([[1, r] for r in rho]))
    hadamard = brute.kron([np.array([[1, 1], [1, -1]])] * length)
    close(regularizers.walsh_hadamard_prior(space, rho).dense(), induced(hadamard, penalty))
    mutations = brute.kron([np.array([[1, 0], [1, 1]])] * length)
    close(
        regularizers.wild_type_prior(space, rho, "0" * length).dense(), induced(mutations, penalty)
    )
    rho, factor = regularizers.walsh_hadamard_penalties(z := rng.uniform(-0.9, 0.9, length))
    penalty = factor * np.diag(brute.kron([[1, r] for r in rho]))
    close(induced(hadamard, penalty), brute.kron([np.array([[1, v], [v, 1]]) for v in z]))


class UnitVectors:
    """Stands in for a generator, so that the draws are the columns of their own linear map."""

    def __init__(self, size):
        self.vectors = iter(np.eye(size))

    def standard_normal(self, size):
        return next(self.vectors)


@quick
@given(spaces(), lambdas, pi_kinds, rngs)
def test_gauge_freedom_draws_complete_the_weight_prior(space, lam, kind, rng):
    pi, phi = make_pi(space, kind, rng), brute.one_hot(space)
    gauge, size = gw.Gauge.lambda_pi(lam, pi).on(space), phi.shape[1]
    draws = gauge_freedom_draws(gauge, size, UnitVectors(size))
    close(draws @ phi.T, 0)
    b, fixing = marginalization(space, lam, pi), brute.function_to_weights(space, lam, pi)
    close(draws.T @ draws + fixing @ fixing.T, np.linalg.inv(phi.T @ phi + b.T @ b), 1e-7)
