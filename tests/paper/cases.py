"""Generated spaces and gauges, and Table 1 written out sequence by sequence."""

import math

import brute
import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gaugewise as gw

SIZES = [(2,), (4,), (2, 2), (3, 2), (4, 4), (2, 2, 2), (3, 3, 3), (2, 3, 4), (2, 2, 2, 2)]
FULL_RANK = [*brute.PRODUCT_KERNELS, "variance-components", "order-diagonal", "sum"]


def space_of(sizes):
    return gw.Space(["ABCD"[:size] for size in sizes])


def spaces(shortest=1, equal=False):
    allowed = [s for s in SIZES if len(s) >= shortest and not (equal and len(set(s)) > 1)]
    return st.sampled_from(allowed).map(space_of)


rngs = st.integers(0, 2**16).map(np.random.default_rng)
finite_lambdas = st.floats(0.05, 20)
lambdas = st.one_of(st.just(0.0), st.just(math.inf), finite_lambdas)
pi_kinds = st.sampled_from(["uneven", "zeros", "point mass", "uniform"])


def make_pi(space, kind, rng):
    sites = []
    for size in space.sizes:
        pi = np.ones(size) if kind == "uniform" else rng.uniform(0.1, 1, size)
        if kind == "zeros":
            pi[rng.integers(size)] = 0
        if kind == "point mass":
            pi = np.eye(size)[rng.integers(size)]
        sites.append(pi / pi.sum())
    return sites


def close(actual, expected, tolerance=1e-9):
    size = max(1, np.abs(np.asarray(expected, float)).max(initial=0))
    assert_allclose(actual, expected, rtol=0, atol=tolerance * size, equal_nan=False)


def label(space, word):
    parts = [f"{p + 1}={space.alphabets[p][w - 1]}" for p, w in enumerate(word) if w]
    return " ".join(parts) or "constant"


def labels(space):
    return [label(space, word) for word in brute.words(space)]


def orders(space):
    return np.count_nonzero(brute.words(space), axis=1)


def chances(space, pi):
    return brute.kron(pi)


def projection(space, lam, pi):
    return brute.function_to_weights(space, lam, pi) @ brute.one_hot(space)


def order_projector(space, sites):
    """Onto the functions that are an interaction of exactly these sites."""
    means = [np.full((size, size), 1 / size) for size in space.sizes]
    return brute.kron([np.eye(len(m)) - m if p in sites else m for p, m in enumerate(means)])


def fitted(space, name, rng, solver="dense", n=25):
    """A fit, and the mean and covariance of its function from dense algebra."""
    kernel, matrix = brute.kernel_and_matrix(name, space, rng)
    data, cells = brute.measurements(space, rng, n)
    prior = gw.Prior(kernel, 0.1, mean=0.7, mean_var=2.0)
    return gw.GaussianProcess(data, prior, solver), *brute.posterior(matrix, cells, data, prior)[:2]


def table_one(space, system, reference):
    """The rows of a system that has a reference, by label, without the reference's letters."""

    def factor(w, c, wt, size):
        if system == "wild-type":
            return (c == w - 1) - (c == wt) if w else c == wt
        if system == "background-averaged":
            return (c == w - 1) - (c == wt) if w else 1 / size
        if system == "walsh-hadamard":
            return (-1 if w and c != wt else 1) / math.sqrt(2)
        root = math.sqrt(size)
        return ((c == wt) - (c != wt) / (root - 1) + root * (c == w - 1) if w else 1) / root

    return {
        label(space, word): [
            math.prod(map(factor, word, x, reference, space.sizes.tolist()))
            for x in brute.sequences(space)
        ]
        for word in brute.words(space).tolist()
        if all(w != wt + 1 for w, wt in zip(word, reference, strict=True))
    }
