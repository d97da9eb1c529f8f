"""Compiled loops of the near-reference solver. `a` and `b` are rows' letters at a pair of sites."""

import numpy as np

from gaugewise.core.arrays import Codes, Floats, Ints, Mask
from gaugewise.core.kernels.loops import compiled


@compiled
def design(first_rho: Floats, second_rho: Floats, a: Ints, b: Ints) -> Floats:
    width = len(first_rho)
    out = np.zeros((len(a), 2 * width + 1))
    for i in range(len(a)):
        out[i, 0] = first_rho[a[i]] * second_rho[b[i]]
        out[i, 1 + a[i]] = second_rho[b[i]]
        out[i, 1 + width + b[i]] = first_rho[a[i]]
    return out


@compiled
def add_rho_gradient(
    by_design: Floats, rho: Floats, p: int, q: int, a: Ints, b: Ints, out: Floats
) -> None:
    width = rho.shape[1]
    for i in range(len(a)):
        out[p, a[i]] += by_design[i, 0] * rho[q, b[i]] + by_design[i, 1 + width + b[i]]
        out[q, b[i]] += by_design[i, 0] * rho[p, a[i]] + by_design[i, 1 + a[i]]


@compiled
def block(first: Floats, second: Floats, a: Ints, b: Ints, noise: Floats) -> Floats:
    """The lower triangle of a block's covariance."""
    left, right = np.ascontiguousarray(first[:, a]), np.ascontiguousarray(second[:, b])
    out = np.empty((len(a), len(a)))
    for i in range(len(a)):
        row, x, y = out[i], left[a[i]], right[b[i]]
        for j in range(i + 1):
            row[j] = x[j] * y[j]
        row[i] += noise[i]
    return out


@compiled
def add_block_gradient(
    weights: Floats, inverse: Floats, rest: Floats, p: int, q: int, a: Ints, b: Ints, out: Floats
) -> None:
    """Add the gradient of sum((weights - inverse) * block) in both sites' matrices."""
    left, right = np.ascontiguousarray(rest[p][:, a]), np.ascontiguousarray(rest[q][:, b])
    by_left, by_right = np.zeros_like(left), np.zeros_like(right)
    for i in range(len(a)):
        w, v, x, y = weights[i], inverse[i], left[a[i]], right[b[i]]
        to_left, to_right = by_left[a[i]], by_right[b[i]]
        for j in range(len(a)):
            to_left[j] += (w[j] - v[j]) * y[j]
        for j in range(len(a)):
            to_right[j] += (w[j] - v[j]) * x[j]
    for c in range(len(left)):
        for j in range(len(a)):
            out[p, c, a[j]] += by_left[c, j]
            out[q, c, b[j]] += by_right[c, j]


@compiled
def scatter_add(matrix: Floats, where: Ints, values: Floats) -> None:
    for i in range(len(where)):
        for j in range(len(where)):
            matrix[where[i], where[j]] += values[i, j]


@compiled
def _row_sites(x: Codes, along: Floats, active: Mask, sites: Ints) -> tuple[int, int, float]:
    """Put a row's active sites in `sites`. Return their count, the count of sites whose factor
    along rho is zero, and the product of the other factors."""
    count, zeros, product = 0, 0, 1.0
    for p in range(len(x)):
        if along[p, x[p]] == 0:
            zeros += 1
        else:
            product *= along[p, x[p]]
        if active[p, x[p]]:
            sites[count] = p
            count += 1
    return count, zeros, product


@compiled
def mark_slots(index: Codes, along: Floats, active: Mask, block_of: Ints, marks: Mask) -> Ints:
    """Mark the slots that the rows use, and count each row's."""
    counts, sites = np.zeros(len(index), np.int64), np.empty(index.shape[1], np.int64)
    for i in range(len(index)):
        x = index[i]
        count, zeros, _ = _row_sites(x, along, active, sites)
        for m in range(count):
            p = sites[m]
            for q in sites[m + 1 : count]:
                if block_of[p, q] >= 0 and zeros == (along[p, x[p]] == 0) + (along[q, x[q]] == 0):
                    marks[block_of[p, q], x[p] * along.shape[1] + x[q]] = True
                    counts[i] += 1
    return counts


@compiled
def expand_rows(
    index: Codes,
    common: Floats,
    along: Floats,
    active: Mask,
    tables: Floats,
    block_of: Ints,
    slot_of: Ints,
    starts: Ints,
) -> tuple[Floats, Ints, Floats]:
    """Each row's loadings on the shared terms, its slots, and the other sites' factor on each."""
    width = tables.shape[2]
    shared = np.zeros((len(index), 1 + index.shape[1] * width))
    slots, rests = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    sites, at = np.empty(index.shape[1], np.int64), 0
    for i in range(len(index)):
        x = index[i]
        count, zeros, product = _row_sites(x, along, active, sites)
        product *= common[i]
        shared[i, 0] = product if zeros == 0 else 0.0
        for m in range(count):
            p = sites[m]
            first = along[p, x[p]]
            without = product if first == 0 else product / first
            if zeros == (first == 0):
                for c in range(width):
                    shared[i, 1 + p * width + c] = without * tables[p, x[p], c]
            for q in sites[m + 1 : count]:
                second = along[q, x[q]]
                if block_of[p, q] >= 0 and zeros == (first == 0) + (second == 0):
                    slots[at] = slot_of[block_of[p, q], x[p] * along.shape[1] + x[q]]
                    rests[at] = without if second == 0 else without / second
                    at += 1
    return shared, slots, rests


@compiled
def pair_sums(starts: Ints, slots: Ints, rests: Floats, values: Floats) -> Floats:
    out = np.zeros((len(starts) - 1, values.shape[1]))
    for i in range(len(out)):
        for at in range(starts[i], starts[i + 1]):
            for column in range(values.shape[1]):
                out[i, column] += rests[at] * values[slots[at], column]
    return out


@compiled
def subtract_gains(
    net: Floats, starts: Ints, slots: Ints, rests: Floats, gains: Floats, blocks: Ints, pairs: Ints
) -> None:
    width = gains.shape[1] // 2
    for i in range(len(net)):
        for at in range(starts[i], starts[i + 1]):
            gain, rest, pair = gains[slots[at]], rests[at], pairs[blocks[slots[at]]]
            net[i, 0] -= rest * gain[0]
            for side in range(2):
                target, source = net[i, 1 + pair[side] * width :], gain[1 + side * width :]
                for c in range(width):
                    target[c] -= rest * source[c]


@compiled
def subtract_block(
    covariance: Floats, rows: Ints, picks: Ints, rests: Floats, removed: Floats
) -> None:
    for i in range(len(rows)):
        target, source = covariance[rows[i]], removed[picks[i]]
        for j in range(len(rows)):
            target[rows[j]] -= rests[i] * rests[j] * source[picks[j]]


@compiled
def sparse_quadratic(loadings: Floats, covariance: Floats) -> Floats:
    """The diagonal of loadings @ covariance @ loadings.T, for rows that are mostly zero."""
    out = np.zeros(len(loadings))
    for i in range(len(loadings)):
        row = loadings[i]
        nonzero = np.flatnonzero(row)
        for j in nonzero:
            total = 0.0
            for k in nonzero:
                total += covariance[j, k] * row[k]
            out[i] += total * row[j]
    return out
