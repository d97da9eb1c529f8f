"""Dense algebra straight from the definitions, sharing no arithmetic with the package."""

import itertools
import math
from functools import reduce

import numpy as np

from gaugewise.core.kernels import GradedKernel, ProductKernel, SubsetKernel
from gaugewise.core.measurements import Measurements
from gaugewise.core.space import Space


def kron(matrices):
    return reduce(np.kron, matrices)


def sequences(space):
    return list(itertools.product(*map(range, space.sizes)))


def words(space):
    """Every feature, in Kronecker order: 0 is a free site and c + 1 letter c."""
    return np.array(list(itertools.product(*(range(a + 1) for a in space.sizes))), np.int16)


def one_hot(space):
    """Phi: does each sequence have each feature?"""
    return np.array(
        [
            [all(w in (0, c + 1) for w, c in zip(word, x, strict=True)) for word in words(space)]
            for x in sequences(space)
        ],
        float,
    )


def gauge_subspace(lam, pis):
    """Columns that span the lambda-pi gauge (eq 1)."""
    eta = 1.0 if math.isinf(lam) else lam / (1 + lam)
    sites = []
    for pi in pis:
        null = np.linalg.svd(np.atleast_2d(pi))[2][1:].T
        first = np.r_[eta, np.full(len(pi), 1 - eta)]
        sites.append(np.column_stack([first, np.vstack([np.zeros(null.shape[1]), null])]))
    return kron(sites)


def function_to_weights(space, lam, pis):
    """The one set of weights in the gauge that gives each function."""
    span = gauge_subspace(lam, pis)
    return span @ np.linalg.inv(one_hot(space) @ span)


def pairwise_matrix(space, entry):
    return np.array([[entry(x, y) for y in sequences(space)] for x in sequences(space)], float)


def subset_sum(space, contrasts, weight):
    """The sum over sets of sites of weight(set) times contrasts inside and ones outside."""
    sites = range(space.length)
    return sum(
        weight(chosen)
        * kron([contrasts[p] if p in chosen else np.ones((space.sizes[p],) * 2) for p in sites])
        for order in range(space.length + 1)
        for chosen in itertools.combinations(sites, order)
    )


KERNELS = [
    "geometric",
    "connectedness",
    "jenga",
    "negative-jenga",
    "product",
    "variance-components",
    "additive",
    "pairwise",
    "order-diagonal",
    "graded",
    "neighbour",
    "gnk",
    "sum",
]
PRODUCT_KERNELS = KERNELS[:5]


def random_covariance(rng, size):
    root = rng.normal(size=(size, size + 2))
    return root @ root.T / (size + 2) + 0.3


def kernel_and_matrix(name, space, rng):
    """A kernel of the package, and its matrix from the definition."""
    sizes, length, positions = space.sizes, space.length, space.positions

    def differing(x, y):
        return [p for p in range(length) if x[p] != y[p]]

    if name == "geometric":
        matrix = pairwise_matrix(space, lambda x, y: 1.7 * 0.6 ** len(differing(x, y)))
        return ProductKernel.geometric(space, 0.6, 1.7), matrix
    if name == "connectedness":
        z = np.r_[-0.15, rng.uniform(0.1, 0.9, length - 1)]
        matrix = pairwise_matrix(space, lambda x, y: 0.8 * np.prod(z[differing(x, y)]))
        return ProductKernel.connectedness(space, z, 0.8), matrix
    if name.endswith("jenga"):
        sign = -1 if name.startswith("negative") else 1
        z = [rng.uniform(0.2, 0.95 if sign > 0 else 0.45, size) for size in sizes]
        matrix = pairwise_matrix(
            space, lambda x, y: np.prod([sign * z[p][x[p]] * z[p][y[p]] for p in differing(x, y)])
        )
        return ProductKernel.jenga(space, z, sign=sign), matrix
    if name == "product":
        factors = [random_covariance(rng, size) for size in sizes]
        return ProductKernel(space, factors, 1.3), 1.3 * kron(factors)
    if name in ("variance-components", "additive", "pairwise"):
        top = min(length, {"additive": 1, "pairwise": 2}.get(name, length))
        lambdas = rng.uniform(0.2, 1, top + 1) / 3.0 ** np.arange(top + 1)
        contrasts = [size * np.eye(size) - 1 for size in sizes]
        matrix = subset_sum(space, contrasts, lambda s: lambdas[len(s)] if len(s) <= top else 0)
        return GradedKernel.from_lambdas(space, lambdas), matrix
    if name == "order-diagonal":
        variances, phi = rng.uniform(0.1, 1, length + 1), one_hot(space)
        matrix = phi * variances[np.count_nonzero(words(space), axis=1)] @ phi.T
        return GradedKernel.from_weight_variances(space, variances), matrix
    if name == "graded":
        contrasts, v = [random_covariance(rng, size) for size in sizes], rng.uniform(0.1, 1, 3)
        matrix = subset_sum(
            space, contrasts, lambda s: v[len(s)] / math.comb(length, len(s)) if len(s) < 3 else 0
        )
        return GradedKernel(space, contrasts, v), matrix
    if name == "neighbour":

        def entry(x, y):
            same = np.equal(x, y)
            return 0.5 + 0.9 * same.mean() + 0.4 * (same[1:] & same[:-1]).mean()

        return SubsetKernel.neighbour(space, [0.5, 0.9, 0.4]), pairwise_matrix(space, entry)
    if name == "gnk":
        sets = [sorted({p, int(rng.integers(length))}) for p in range(length)]
        matrix = pairwise_matrix(
            space, lambda x, y: sum(all(x[p] == y[p] for p in s) / len(s) for s in sets)
        )
        return SubsetKernel.gnk(space, [[positions[p] for p in s] for s in sets]), matrix
    (a, a_matrix), (b, b_matrix) = (kernel_and_matrix(n, space, rng) for n in ("additive", "jenga"))
    return a + b, a_matrix + b_matrix


MIXED = Space(["ABC", "01", "WXYZ"])


def measurements(space, rng, n=30, pool=None, whole_alphabet=True):
    """Random rows with repeats and unequal reported variances, and their places on the grid."""
    everything = np.array(sequences(space), np.int16)
    cells = rng.choice(len(everything) if pool is None else pool, n)
    data = Measurements.from_codes(
        space,
        everything[cells],
        rng.normal(2, 1.5, n),
        rng.uniform(0, 0.5, n),
        lists_whole_alphabet=whole_alphabet,
    )
    return data, cells


def posterior(matrix, cells, data, prior):
    """The mean and covariance of f on the whole space (eq 3), and the log evidence."""
    matrix = matrix + prior.mean_var
    noise = prior.noise_var + (0 if data.y_var is None else prior.y_var_scale * data.y_var)
    total = matrix[np.ix_(cells, cells)] + np.eye(len(cells)) * noise
    gain = np.linalg.solve(total, matrix[cells]).T
    centred = data.y - prior.mean
    evidence = centred @ np.linalg.solve(total, centred) + np.linalg.slogdet(2 * np.pi * total)[1]
    return prior.mean + gain @ centred, matrix - gain @ matrix[cells], -evidence / 2
