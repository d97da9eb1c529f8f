"""Compiled loops for kernel matrices, which are products of per-site look-ups (Theorem 7b).

`tables[p, i, j]` is site p's factor for the left row's vector i and the right row's vector j. Each
loop takes a strip of columns and lays their look-ups out side by side, so that the innermost loop
runs over contiguous memory.
"""

import numpy as np
from numba import njit

from gaugewise.core.arrays import Codes, Floats, Ints

STRIP = 128
compiled = njit(nogil=True, cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")


@compiled
def _lay_out(tables: Floats, right: Codes, start: int, count: int, strip: Floats) -> None:
    for p in range(tables.shape[0]):
        for i in range(tables.shape[1]):
            for j in range(count):
                strip[p, i, j] = tables[p, i, right[start + j, p]]


@compiled
def product(tables: Floats, left: Codes, right: Codes, start: int, stop: int, out: Floats) -> None:
    """out[i, j] = prod_p tables[p, left[i, p], right[j, p]] for columns start to stop."""
    sites = tables.shape[0]
    strip = np.zeros((sites, tables.shape[1], STRIP))
    for first in range(start, stop, STRIP):
        count = min(STRIP, stop - first)
        _lay_out(tables, right, first, count, strip)
        for i in range(len(left)):
            row, x = out[i, first : first + count], left[i]
            for j in range(count):
                row[j] = 1.0
            for p in range(0, sites - 3, 4):
                a, b = strip[p, x[p]], strip[p + 1, x[p + 1]]
                c, d = strip[p + 2, x[p + 2]], strip[p + 3, x[p + 3]]
                for j in range(count):
                    row[j] *= (a[j] * b[j]) * (c[j] * d[j])
            for p in range(sites - sites % 4, sites):
                a = strip[p, x[p]]
                for j in range(count):
                    row[j] *= a[j]


@compiled
def letter_pair_sums(codes: Codes, width: int, first: Floats, second: Floats) -> Floats:
    """out[p, c, d] = the sum of first * second over pairs of rows with letters c and d at p."""
    n, sites = codes.shape
    out = np.zeros((sites, width, width))
    strip = np.empty((sites, width, STRIP))
    entries = np.zeros(STRIP)
    for start in range(0, n, STRIP):
        count = min(STRIP, n - start)
        strip[:] = 0.0
        for i in range(start, n):  # Both matrices are symmetric; rows below the strip count twice.
            share = 0.5 if i < start + count else 1.0
            a, b = first[i, start : start + count], second[i, start : start + count]
            for j in range(count):
                entries[j] = share * a[j] * b[j]
            for p in range(sites):
                target = strip[p, codes[i, p]]
                for j in range(count):
                    target[j] += entries[j]
        for p in range(sites):
            for c in range(width):
                for j in range(count):
                    out[p, c, codes[start + j, p]] += strip[p, c, j]
    return out + out.transpose(0, 2, 1)


@compiled
def distances(left: Codes, right: Codes) -> Codes:
    """Hamming distances between two sets of sequences."""
    columns = np.ascontiguousarray(right.T)
    out = np.zeros((len(left), len(right)), np.int16)
    for i in range(len(left)):
        row = out[i]
        for p in range(left.shape[1]):
            letter, column = left[i, p], columns[p]
            for j in range(len(row)):
                row[j] += np.int16(column[j] != letter)
    return out


@compiled
def _add_terms(terms: Floats, variances: Floats, row: Floats, sums: Floats, contract: bool) -> None:
    """Add the weighted terms to `row`, or add each term's inner product with `row` to `sums`."""
    for t in range(len(terms)):
        term = terms[t]
        if contract:
            total = 0.0
            for j in range(len(row)):
                total += row[j] * term[j]
            sums[t] += total
        else:
            variance = variances[t]
            for j in range(len(row)):
                row[j] += variance * term[j]


@compiled
def graded(
    plain: Floats,
    contrast: Floats,
    variances: Floats,
    left: Codes,
    right: Codes,
    start: int,
    stop: int,
    matrix: Floats,
    contract: bool,
) -> Floats:
    """Term k is the mean, over sets of k sites, of `contrast` on the set times `plain` elsewhere.

    Carrying means, not sums, keeps each step a weighted average, which is stable at any length.
    """
    sites, top = plain.shape[0], len(variances) - 1
    plain_strip = np.zeros((sites, plain.shape[1], STRIP))
    contrast_strip = np.zeros_like(plain_strip)
    terms, sums = np.empty((top + 1, STRIP)), np.zeros(top + 1)
    for first in range(start, stop, STRIP):
        count = min(STRIP, stop - first)
        _lay_out(plain, right, first, count, plain_strip)
        _lay_out(contrast, right, first, count, contrast_strip)
        for i in range(len(left)):
            terms[0] = 1.0
            terms[1:] = 0.0
            for p in range(sites):
                a, b = plain_strip[p, left[i, p]], contrast_strip[p, left[i, p]]
                for k in range(min(p + 1, top), 0, -1):
                    joins = k / (p + 1)
                    stays = (p + 1 - k) / (p + 1)
                    term, lower = terms[k], terms[k - 1]
                    for j in range(count):
                        term[j] = stays * a[j] * term[j] + joins * b[j] * lower[j]
                term = terms[0]
                for j in range(count):
                    term[j] *= a[j]
            _add_terms(terms, variances, matrix[i, first : first + count], sums, contract)
    return sums


@compiled
def shared_and_last(index: Codes, order: Ints) -> tuple[Ints, Ints]:
    """For rows in this order: how far each agrees with the one before, and its last non-zero."""
    shared, last = np.zeros(len(order), np.int64), np.zeros(len(order), np.int64)
    for n in range(len(order)):
        row, before = index[order[n]], index[order[n - 1]]
        p, q = 0, len(row) - 1
        while n and p < len(row) and row[p] == before[p]:
            p += 1
        while q and not row[q]:
            q -= 1
        shared[n], last[n] = p, q
    return shared, last


@compiled
def graded_sorted(
    plain: Floats,
    contrast: Floats,
    variances: Floats,
    left: Codes,
    order: Ints,
    shared: Ints,
    last: Ints,
    right: Codes,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    """`graded`, keeping the terms before each site, and their worth if only vectors 0 follow."""
    sites, top = plain.shape[0], len(variances) - 1
    width = max(1, min(stop - start, max(16, STRIP // (top + 1))))
    plain_strip = np.zeros((sites, plain.shape[1], width))
    contrast_strip = np.zeros_like(plain_strip)
    # Order k is kept at k + 1, between rows of zeros.
    terms, worth = np.zeros((sites, top + 3, width)), np.zeros((sites + 1, top + 3, width))
    terms[0, 1] = 1.0
    for k in range(top + 1):
        worth[sites, k + 1] = variances[k]
    for first in range(start, stop, width):
        count = min(width, stop - first)
        _lay_out(plain, right, first, count, plain_strip)
        _lay_out(contrast, right, first, count, contrast_strip)
        for p in range(sites - 1, 0, -1):
            for k in range(min(p, top) + 1):
                stays, joins = (p + 1 - k) / (p + 1), (k + 1) / (p + 1)
                for j in range(count):
                    worth[p, k + 1, j] = (
                        stays * plain_strip[p, 0, j] * worth[p + 1, k + 1, j]
                        + joins * contrast_strip[p, 0, j] * worth[p + 1, k + 2, j]
                    )
        known, total = 0, np.empty(width)
        for n in range(len(order)):
            i, end = order[n], last[n]
            known = min(known, shared[n])
            for p in range(known, end):
                v, step = left[i, p], 1 / (p + 1)
                for k in range(min(p + 1, top) + 1):
                    stays, joins = (p + 1 - k) * step, k * step
                    for j in range(count):
                        terms[p + 1, k + 1, j] = (
                            stays * plain_strip[p, v, j] * terms[p, k + 1, j]
                            + joins * contrast_strip[p, v, j] * terms[p, k, j]
                        )
            known = max(known, end)
            total[:] = 0.0
            v, step = left[i, end], 1 / (end + 1)
            for k in range(min(end + 1, top) + 1):
                stays, joins = (end + 1 - k) * step, k * step
                for j in range(count):
                    total[j] += worth[end + 1, k + 1, j] * (
                        stays * plain_strip[end, v, j] * terms[end, k + 1, j]
                        + joins * contrast_strip[end, v, j] * terms[end, k, j]
                    )
            row = out[i, first : first + count]
            for j in range(count):
                row[j] = total[j]


@compiled
def graded_terms(plain: Floats, contrast: Floats, index: Codes, top: int) -> Floats:
    """The terms of `graded` for rows whose factors are plain[p, index[i, p]], and likewise."""
    out = np.zeros((len(index), top + 1))
    for i in range(len(index)):
        terms = out[i]
        terms[0] = 1.0
        for p in range(index.shape[1]):
            a, b = plain[p, index[i, p]], contrast[p, index[i, p]]
            for k in range(min(p + 1, top), 0, -1):
                terms[k] = ((p + 1 - k) * a * terms[k] + k * b * terms[k - 1]) / (p + 1)
            terms[0] *= a
    return out


@compiled
def subsets(
    tables: Floats,
    members: Ints,
    left_rest: Floats,
    right_rest: Floats,
    variances: Floats,
    left: Codes,
    right: Codes,
    start: int,
    stop: int,
    matrix: Floats,
    contract: bool,
) -> Floats:
    """Term t is `tables` on the sites members[t] (padded with -1) times both rows' rests."""
    strip = np.zeros((tables.shape[0], tables.shape[1], STRIP))
    rests = np.zeros((len(members), STRIP))
    terms, sums = np.empty_like(rests), np.zeros(len(members))
    for first in range(start, stop, STRIP):
        count = min(STRIP, stop - first)
        _lay_out(tables, right, first, count, strip)
        rests[:, :count] = right_rest[first : first + count].T
        for i in range(len(left)):
            for t in range(len(members)):
                term, rest, scale = terms[t], rests[t], left_rest[i, t]
                for j in range(count):
                    term[j] = scale * rest[j]
                for p in members[t]:
                    if p >= 0:
                        factor = strip[p, left[i, p]]
                        for j in range(count):
                            term[j] *= factor[j]
            _add_terms(terms, variances, matrix[i, first : first + count], sums, contract)
    return sums
