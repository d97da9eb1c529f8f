"""Products with the one-hot matrix of an alignment, a few sites at a time.

Both products that a Potts fit needs are sums of rows of a table. The table holds the letters of a
tile of sites side by side, `LANES` numbers in all, so that a running sum stays in vector registers.
Each column's commonest state is left out of the sums and recovered by subtraction.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from gaugewise.core.contacts.alignment import Alignment, Letters
from gaugewise.core.recognition import consensus
from gaugewise.core.threads import slices, thread_map

type Singles = NDArray[np.float32]
type Indices = NDArray[np.uint32]

LANES = 80
"""Four amino-acid sites or twenty nucleotide sites: a whole number of vectors on any processor."""
ROWS_IN_CACHE = 1536


def aligned_zeros(n_rows: int) -> Singles:
    """A table whose rows start on cache lines; loads that straddle two run at half speed."""
    raw = np.zeros(n_rows * LANES + 16, np.float32)
    skip = -raw.ctypes.data % 64 // 4
    return raw[skip : skip + n_rows * LANES].reshape(n_rows, LANES)


class OneHot:
    """The sparse one-hot matrix X of some rows, with a feature for each site and state."""

    def __init__(self, codes: Letters, n_letters: int) -> None:
        self.n_rows, self.length = codes.shape
        self.n_letters = n_letters
        self.tiles = slices(self.length, LANES // n_letters)
        self.commonest = consensus(codes)
        rows, sites = (k.astype(np.uint32) for k in np.nonzero(codes != self.commonest))
        features = sites * np.uint32(n_letters + 1) + codes[rows, sites]
        n_features = self.length * (n_letters + 1)
        self._by_row = _compress(rows, features, self.n_rows, n_features)
        self._by_feature = _compress(features, rows, n_features, self.n_rows)

    def table(self) -> Singles:
        return aligned_zeros(self.length * (self.n_letters + 1))

    def logits(self, fields: Singles, couplings: Singles, tile: slice) -> Singles:
        """(rows, LANES): the energy of each letter at the tile's sites, given the rest of a row."""
        table, out = self.table(), aligned_zeros(self.n_rows)
        _gather_tile(couplings, tile.start, tile.stop, table)
        base = np.zeros(LANES, np.float32)
        base[: fields[tile].size] = fields[tile].ravel()
        _multiply(table, base, self.commonest, *self._by_row, out)
        return out

    def add_pairs(self, values: Singles, tile: slice, first: Singles, second: Singles) -> Singles:
        """Write X' values as pair blocks, and return the tile's column sums of `values`.

        A pair goes to `first` if the tile holds its first site and to `second` if it holds the
        other, so no two tiles write to the same place.
        """
        table = self.table()
        totals = _multiply_transposed(values, self.commonest, *self._by_feature, table)
        _scatter_tile(table, tile.start, tile.stop, first, second)
        return totals[: (tile.stop - tile.start) * self.n_letters].reshape(-1, self.n_letters)


def pair_counts(alignment: Alignment) -> Singles:
    """(pairs, letters, letters): the weight of the rows that hold each pair of letters."""
    q, length = alignment.n_letters, alignment.length
    counts = np.zeros((length * (length - 1) // 2, q, q), np.float32)
    columns = np.ascontiguousarray(alignment.codes.T)
    weights = alignment.weights
    thread_map(lambda i: _count_pairs(columns, weights, i, counts), range(length - 1))
    return counts


@numba.njit(nogil=True, cache=True, inline="always")
def pair_index(i: int, j: int, length: int) -> int:
    """The place of the pair i < j in `Alignment.pairs`."""
    return i * (2 * length - i - 1) // 2 + j - i - 1


@numba.njit(nogil=True, cache=True)
def _count_pairs(columns: Letters, weights: NDArray[np.float64], i: int, out: Singles) -> None:
    length, q = len(columns), out.shape[1]
    block = np.empty((q + 1, q + 1))
    for j in range(i + 1, length):
        block[:] = 0
        first, second = columns[i], columns[j]
        for row in range(len(weights)):
            block[first[row], second[row]] += weights[row]
        counts = out[pair_index(i, j, length)]
        for a in range(q):
            for b in range(q):
                counts[a, b] = block[a, b]


@intrinsic
def add_rows(_: Any, out: Any, at: Any, table: Any, rows: Any, start: Any, stop: Any) -> Any:
    """`out[at] += table[rows[start:stop]].sum(axis=0)`, for contiguous tables of `LANES` columns.

    Written as one wide vector because numba's own loop stores the sum to memory after every row.
    """
    signature = numba.void(out, numba.intp, table, rows, numba.intp, numba.intp)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        out, table, rows = (
            context.make_array(signature.args[k])(context, builder, args[k]).data for k in (0, 2, 3)
        )
        at, start, stop = args[1], args[4], args[5]
        vector = ir.VectorType(ir.FloatType(), LANES)

        def row_pointer(data: Any, row: Any) -> Any:
            first = builder.gep(data, [builder.mul(row, row.type(LANES))])
            return builder.bitcast(first, vector.as_pointer())

        total = cgutils.alloca_once_value(builder, builder.load(row_pointer(out, at), align=4))
        with cgutils.for_range(builder, stop, start=start) as loop:
            row = builder.zext(builder.load(builder.gep(rows, [loop.index])), at.type)
            term = builder.load(row_pointer(table, row), align=4)
            builder.store(builder.fadd(builder.load(total), term), total)
        builder.store(builder.load(total), row_pointer(out, at), align=4)

    return signature, generate


@numba.njit(nogil=True, cache=True)
def _compress(targets: Indices, sources: Indices, n_targets: int, n_sources: int) -> Any:
    """The sources of each target, listed for one cache-sized run of sources after another."""
    starts = np.zeros(-(-n_sources // ROWS_IN_CACHE) * n_targets + 1, np.int64)
    for k in range(len(targets)):
        starts[sources[k] // ROWS_IN_CACHE * n_targets + targets[k] + 1] += 1
    for slot in range(1, len(starts)):
        starts[slot] += starts[slot - 1]
    ends, listed = starts.copy(), np.empty_like(sources)
    for k in range(len(targets)):
        slot = sources[k] // ROWS_IN_CACHE * n_targets + targets[k]
        listed[ends[slot]] = sources[k]
        ends[slot] += 1
    return starts, listed


@numba.njit(nogil=True, cache=True)
def _accumulate(out: Singles, table: Singles, starts: NDArray[np.int64], listed: Indices) -> None:
    for run in range(0, len(starts) - 1, len(out)):
        for at in range(len(out)):
            add_rows(out, at, table, listed, starts[run + at], starts[run + at + 1])


@numba.njit(nogil=True, cache=True)
def _multiply(
    table: Singles,
    base: Singles,
    commonest: NDArray[np.int64],
    starts: NDArray[np.int64],
    features: Indices,
    out: Singles,
) -> None:
    states = len(table) // len(commonest)
    usual = np.empty(LANES, np.float32)
    for site in range(len(commonest)):
        for lane in range(LANES):
            usual[lane] = table[site * states + commonest[site], lane]
            base[lane] += usual[lane]
        for feature in range(site * states, (site + 1) * states):
            row = table[feature]
            for lane in range(LANES):
                row[lane] -= usual[lane]
    for at in range(len(out)):
        for lane in range(LANES):
            out[at, lane] = base[lane]
    _accumulate(out, table, starts, features)


@numba.njit(nogil=True, cache=True)
def _multiply_transposed(
    values: Singles,
    commonest: NDArray[np.int64],
    starts: NDArray[np.int64],
    rows: Indices,
    table: Singles,
) -> Singles:
    _accumulate(table, values, starts, rows)
    sums = np.zeros(LANES)
    for at in range(len(values)):
        for lane in range(LANES):
            sums[lane] += values[at, lane]
    totals = sums.astype(np.float32)
    states = len(table) // len(commonest)
    rest = np.empty(LANES, np.float32)
    for site in range(len(commonest)):
        for lane in range(LANES):
            rest[lane] = totals[lane]
        for feature in range(site * states, (site + 1) * states):
            row = table[feature]
            for lane in range(LANES):
                rest[lane] -= row[lane]
        for lane in range(LANES):
            table[site * states + commonest[site], lane] = rest[lane]
    return totals


@numba.njit(nogil=True, cache=True)
def _gather_tile(couplings: Singles, start: int, stop: int, table: Singles) -> None:
    q = couplings.shape[1]
    length = len(table) // (q + 1)
    for j in range(length):
        for i in range(start, stop):
            if i == j:
                continue
            block = couplings[pair_index(min(i, j), max(i, j), length)]
            row, lane = np.uint64(j * (q + 1)), np.uint64((i - start) * q)
            for b in range(np.uint64(q)):
                if i < j:
                    for a in range(np.uint64(q)):
                        table[row + b, lane + a] = block[a, b]
                else:
                    for a in range(np.uint64(q)):
                        table[row + b, lane + a] = block[b, a]


@numba.njit(nogil=True, cache=True)
def _scatter_tile(table: Singles, start: int, stop: int, first: Singles, second: Singles) -> None:
    q = first.shape[1]
    length = len(table) // (q + 1)
    for j in range(length):
        for i in range(start, stop):
            row, lane = np.uint64(j * (q + 1)), np.uint64((i - start) * q)
            if i < j:
                block = first[pair_index(i, j, length)]
                for a in range(np.uint64(q)):
                    for b in range(np.uint64(q)):
                        block[a, b] = table[row + b, lane + a]
            elif i > j:
                block = second[pair_index(j, i, length)]
                for b in range(np.uint64(q)):
                    for a in range(np.uint64(q)):
                        block[b, a] = table[row + b, lane + a]
