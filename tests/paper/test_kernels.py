"""Kernels against their definitions, and the kernel trick against exact rationals."""

import itertools
import math
from fractions import Fraction

import brute
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paper import cases
from paper.cases import close, rngs, spaces

import gaugewise as gw
from gaugewise.core.kernels import low_order_rows


@given(st.integers(1, 9), st.integers(2, 20))
def test_krawtchouk_polynomials(length, size):
    span = range(length + 1)
    matrix = np.array([gw.krawtchouk(d, length, size) for d in span], object)
    for d, k in itertools.product(span, span):
        assert matrix[d, k] == sum(
            (-1) ** i * (size - 1) ** (k - i) * math.comb(d, i) * math.comb(length - d, k - i)
            for i in range(k + 1)
        )
        weighted = sum(math.comb(length - i, k - i) * matrix[d, i] for i in range(k + 1))
        assert weighted == size**k * math.comb(length - d, k)  # Lemma 9
    assert (matrix @ matrix == size**length * np.eye(length + 1, dtype=object)).all()


@settings(max_examples=30)
@given(spaces(equal=True), rngs)
def test_variance_components(space, rng):
    """Definition 9 and Lemma 8."""
    length, n, lambdas = space.length, space.n_sequences, rng.uniform(0.1, 1, space.length + 1)
    table = np.array([gw.krawtchouk(d, length, space.width) for d in range(length + 1)])
    distance = brute.pairwise_matrix(space, lambda x, y: np.not_equal(x, y).sum()).astype(int)
    kernel = gw.GradedKernel.from_lambdas(space, lambdas)
    close(kernel.dense(), (table @ lambdas)[distance])
    close(np.linalg.eigvalsh(kernel.dense()), np.sort(np.repeat(n * lambdas, table[0])))
    close(np.linalg.inv(kernel.dense()), (table @ (1 / lambdas))[distance] / n**2)
    close(kernel.variances, lambdas * table[0])
    close(gw.GradedKernel.from_covariances(space, table @ lambdas).lambdas, lambdas)
    fourier = gw.Gauge.fourier().on(space)
    features = gw.Features.up_to(space, fourier.listed, None)
    rows = features.rows(fourier)
    close(kernel.cross(rows, rows), np.diag(n * lambdas[features.orders]))


@pytest.mark.parametrize("name", brute.KERNELS)
@settings(max_examples=8)
@given(space=spaces(2), rng=rngs)
def test_kernel_trick_and_summaries(name, space, rng):
    """Theorem 7b for any factorised rows, and the prior by distance and by order."""
    kernel, matrix = brute.kernel_and_matrix(name, space, rng)
    close(kernel.dense(), matrix)
    factors = rng.normal(size=(5, *space.mask.shape))
    m = np.array([brute.kron([*map(np.compress, space.mask, row)]) for row in factors])
    rows = gw.Rows.from_factors(space, factors)
    close(kernel.cross(rows, gw.Rows.sequences(space, space.all_codes())), m @ matrix)
    close(kernel.cross(rows, rows), m @ matrix @ m.T)
    close(kernel.diagonal(rows), np.diag(m @ matrix @ m.T))
    distance = brute.pairwise_matrix(space, lambda x, y: np.not_equal(x, y).sum())
    span, sites = range(space.length + 1), range(space.length)
    close(kernel.covariance_by_distance(), [matrix[distance == d].mean() for d in span])
    projectors = [
        sum(cases.order_projector(space, s) for s in itertools.combinations(sites, k)) for k in span
    ]
    close(kernel.variance_by_order(), [np.trace(p @ matrix) / len(matrix) for p in projectors])


def test_geometric_kernel_is_variance_components():
    space, beta, k = gw.Space.of("protein", 240), 0.9, np.arange(241)
    kernel = gw.ProductKernel.geometric(space, beta)
    constant = (1 + 19 * beta) / 20
    expected = [math.comb(240, j) * constant ** (240 - j) * (1 - constant) ** j for j in range(241)]
    close(kernel.variance_by_order(), expected, 1e-12)
    close(kernel.covariance_by_distance(), beta**k, 1e-12)
    graded = gw.GradedKernel.variance_components(space, expected)
    close(graded.covariance_by_distance(), beta**k, 1e-12)


def test_gnk_fourier_coefficients_are_independent():
    space, sets = cases.space_of([3, 3, 3]), [{1, 2}, {2}, {2, 3}]
    gauge = gw.Gauge.fourier().on(space)
    features = gw.Features.up_to(space, gauge.listed, None)
    expected = [
        sum(27 / len(s) / 3 ** len(s) for s in sets if set(np.flatnonzero(word) + 1) <= s)
        for word in features.words
    ]
    rows = features.rows(gauge)
    close(gw.SubsetKernel.gnk(space, sets).cross(rows, rows), np.diag(expected))


def exact_terms(left, right):
    """Each order's term for a unit of its variance, for rows given as (denominator, integers)."""
    (left_unit, left), (right_unit, right) = left, right
    size, length = len(left[0]), len(left)
    polynomial = np.array([1] + [0] * length, object)
    for m, n in zip(left, right, strict=True):
        plain = sum(m) * sum(n)
        contrast = size * sum(a * b for a, b in zip(m, n, strict=True)) - plain
        polynomial = plain * polynomial + contrast * np.r_[0, polynomial[:-1]]
    unit = (left_unit * right_unit) ** length
    return [
        Fraction(c, unit * math.comb(length, k) * (size - 1) ** k) for k, c in enumerate(polynomial)
    ]


@pytest.mark.parametrize("gauge", ["zero-sum", "hierarchical", "wild-type", "lambda = 1"])
@pytest.mark.parametrize("copies", [1, 8], ids=["plain loop", "sorted loop"])
def test_length_240_against_exact_rationals(gauge, copies):
    space, rng, eye = gw.Space.of("protein", 240), np.random.default_rng(0), np.eye(20, dtype=int)
    counts = rng.multinomial(40, np.ones(20) / 20, 240)
    counts = {"zero-sum": 0 * counts + 2, "wild-type": 40 * eye[[0] * 240]}.get(gauge, counts)
    unit, lam = (80, 1) if gauge == "lambda = 1" else (40, math.inf)
    site_gauge = gw.Gauge.lambda_pi(lam, counts / 40).on(space)
    names = ["constant", "7=C", "7=D 130=W", "1=Y 7=C 130=W 240=K"]
    words, codes = gw.Features.parse(space, names).words, rng.integers(20, size=(1, 240))
    exact = [
        (
            unit,
            [
                (unit * eye[w - 1] - c if w else c).tolist()
                for w, c in zip(word, counts, strict=True)
            ],
        )
        for word in words
    ]
    exact.append((1, eye[codes[0]].tolist()))
    terms = {(i, j): exact_terms(exact[i], exact[j]) for i in range(5) for j in range(i, 5)}
    others = gw.Features.up_to(space, np.arange(20) < np.ones((240, 1)), 1).words[: 4 * copies - 4]
    rows = gw.Rows(site_gauge.tables, np.vstack([words, others]))
    sequence = gw.Rows.sequences(space, codes.astype(np.int16))
    for variances in (np.ones(241), 0.5 ** np.arange(241), np.ones(3)):
        kernel = gw.GradedKernel.variance_components(space, variances)
        truth = {
            key: float(sum(Fraction(v) * t for v, t in zip(variances, own, strict=False)))
            for key, own in terms.items()
        }
        found = np.c_[kernel.cross(rows, rows)[:4, :4], kernel.cross(rows, sequence)[:4]]
        for i in range(4):
            assert kernel.diagonal(rows)[i] == pytest.approx(truth[i, i], rel=1e-12, abs=0)
            for j in range(i, 5):
                size = math.sqrt(truth[i, i]) * math.sqrt(truth[j, j])
                assert abs(found[i, j] - truth[i, j]) <= 1e-12 * size


@pytest.mark.parametrize("lam", [0, 3, math.inf])
@pytest.mark.parametrize("name", ["all orders", "pairwise", "product"])
def test_shortcuts_for_many_low_order_rows_change_nothing(name, lam, monkeypatch):
    rng = np.random.default_rng(0)
    space = cases.space_of([2, 3] * 20 if lam == 3 else [3] * 40)
    matrices = [brute.random_covariance(rng, size) for size in space.sizes]
    kernel = {
        "all orders": gw.GradedKernel.variance_components(space, rng.uniform(size=41)),
        "pairwise": gw.GradedKernel(space, matrices, [1, 2, 3]),
        "product": gw.ProductKernel(space, matrices),
    }[name]
    gauge = gw.Gauge.lambda_pi(lam, cases.make_pi(space, "uneven", rng)).on(space)
    rows = gw.Features.up_to(space, space.mask, 2).rows(gauge)
    rows = rows[rng.integers(len(rows), size=len(rows))]
    sequences = gw.Rows.sequences(space, rng.integers(space.sizes, size=(150, 40), dtype=np.int16))
    mixed = rows[:50].joined(sequences[:20])

    def answers():
        pairs = [(rows, sequences), (mixed, mixed), (sequences, rows[:50])]
        return [kernel.diagonal(rows), *(kernel.cross(*pair) for pair in pairs)]

    assert low_order_rows.LowOrderRows.of(rows.index).steps < 3
    quick = answers()
    monkeypatch.setattr(low_order_rows, "_SHORTEST", math.inf)
    monkeypatch.setattr("gaugewise.core.kernels.graded._HIGH_ORDER", math.inf)
    for found, expected in zip(quick, answers(), strict=True):
        size = np.abs(expected).reshape(len(expected), -1).max(axis=1)
        assert (1e-11 * size >= np.abs(found - expected).T).all()
