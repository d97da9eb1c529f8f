"""The near-reference solver: exact, and linear in the rows, for single and double mutants.

Scale each factor of a product kernel to K_p[r, r] = 1 at the reference letter, and write
K_p = rho_p rho_p' + C_p. Then g(x) is a sum over subsets S of x's mutations of an independent u_S,
with covariance kron(C_p for p in S), times rho at the other mutations. Given the *shared* terms
(the constant and the single sites), the rows of each pair of sites form an independent *block*.
So K = X Sigma X' + blocks, and Q follows from the blocks' inverses and one Schur complement.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from gaugewise.analytic.solvers import pair_loops
from gaugewise.analytic.solvers.base import Derivatives, Solution, Solver
from gaugewise.analytic.solvers.lapack import factorise, invert_factorised
from gaugewise.analytic.solvers.mutants import Mutants
from gaugewise.analytic.solvers.pair_rows import RowReader
from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import InputError
from gaugewise.core.kernels import Kernel, ProductKernel
from gaugewise.core.limits import require_memory, thread_count
from gaugewise.core.progress import progress
from gaugewise.core.rows import Rows
from gaugewise.core.threads import slices, thread_map

_MAX_VECTORS = 32


class NearReferenceSolver(Solver):
    name = "near-reference"
    accuracy = "exact"

    def __init__(
        self, kernel: Kernel, codes: Codes, noise: Floats, mutants: Mutants | None = None
    ) -> None:
        super().__init__(kernel, codes, noise)
        mutants = mutants or Mutants.of(codes, kernel.space.width)
        if mutants is None or not isinstance(kernel, ProductKernel):
            raise InputError(
                "The near-reference solver needs a product kernel, and sequences with at most two "
                "mutations from one reference. Let the solver be picked automatically."
            )
        require_memory(
            mutants.bytes_needed,
            f"The near-reference solver on {len(codes):,} sequences",
            "Let the solver be picked automatically.",
        )
        self._mutants, self._width = mutants, kernel.space.width
        everywhere = np.arange(kernel.space.length)
        self._at_reference = kernel.factors[everywhere, mutants.reference, mutants.reference]
        factors = kernel.factors / self._at_reference[:, None, None]
        self._variance = kernel.variance * float(self._at_reference.prod())
        self._rho = factors[everywhere, mutants.reference]
        self._rest = factors - self._rho[:, :, None] * self._rho[:, None, :]
        self._eliminate_blocks()

    def solve(self, values: Floats) -> Solution:
        mutants = self._mutants
        ordered = values[mutants.order]
        dual = np.empty_like(ordered)
        shared = np.zeros((mutants.n_shared, values.shape[1]))
        for group, inverse in zip(mutants.groups, self._inverses, strict=True):
            part = ordered[group.rows]
            dual[group.rows] = inverse @ part if inverse.ndim == 2 else inverse[:, None] * part
            shared[group.shared] += self._gains[group.rows].T @ part
        shared = self._shared_covariance @ shared
        for group in mutants.groups:
            dual[group.rows] -= self._gains[group.rows] @ shared[group.shared]
        return Solution(dual[mutants.rank], shared)

    def mean(self, rows: Rows, solution: Solution) -> Floats:
        dual = solution.dual[self._mutants.order]
        means = np.empty((len(rows), dual.shape[1]))
        for part, reader in self._readers(rows):
            pairs = np.empty((reader.n_slots, dual.shape[1]))
            for block, slots in reader.blocks():
                group = self._mutants.groups[block]
                pairs[slots] = reader.block_covariance(block, slots) @ dual[group.rows]

            def chunk_means(chunk: slice, r: RowReader = reader, p: Floats = pairs) -> Floats:
                terms = r.terms(chunk)
                own = pair_loops.pair_sums(terms.starts, terms.slots, terms.rests, p)
                return terms.shared @ solution.latent + own

            means[part] = np.concatenate(thread_map(chunk_means, reader.chunks))
        return means

    def variance(self, rows: Rows) -> tuple[Floats, Floats]:
        variance = self.kernel.diagonal(rows)
        for part, reader in self._readers(rows):
            removed, gains = self._block_summaries(reader)
            with progress("Standard deviations", len(reader.chunks)) as advance:

                def change(
                    chunk: slice, r: RowReader = reader, s: Floats = removed, g: Floats = gains
                ) -> Floats:
                    terms = r.terms(chunk)
                    prior = np.einsum("ij,ij->i", self._times_prior(terms.shared), terms.shared)
                    own = pair_loops.pair_sums(terms.starts, terms.slots, terms.rests**2, s)[:, 0]
                    net = r.net_loadings(terms, g)
                    advance()
                    return self._shared_variance(net) - prior - own

                variance[part] += np.concatenate(thread_map(change, reader.chunks))
        return variance, np.zeros(len(rows))

    def covariance(self, rows: Rows) -> Floats:
        reader = self._reader(rows)
        terms = reader.terms(slice(0, len(rows)))
        covariance = self.kernel.cross(rows, rows)
        covariance -= self._times_prior(terms.shared) @ terms.shared.T
        by_slot = np.argsort(terms.slots, kind="stable")
        slots, rests = terms.slots[by_slot], terms.rests[by_slot]
        owners = np.repeat(np.arange(len(rows)), np.diff(terms.starts))[by_slot]
        for block, span in reader.blocks():
            cross = reader.block_covariance(block, span)
            within = slice(*np.searchsorted(slots, [span.start, span.stop]))
            removed = cross @ self._inverses[block] @ cross.T
            picks = slots[within] - span.start
            pair_loops.subtract_block(covariance, owners[within], picks, rests[within], removed)
        net = reader.net_loadings(terms, self._block_summaries(reader)[1])
        covariance += net @ self._shared_covariance @ net.T
        return covariance

    def precision_diagonal(self) -> Floats:
        diagonal = np.empty(len(self.codes))
        for group, inverse in zip(self._mutants.groups, self._inverses, strict=True):
            gains = self._gains[group.rows]
            local = self._shared_covariance[np.ix_(group.shared, group.shared)]
            own = np.diagonal(inverse) if inverse.ndim == 2 else inverse
            diagonal[group.rows] = own - np.einsum("ij,ij->i", gains @ local, gains)
        return diagonal[self._mutants.rank]

    def derivatives(self, solution: Solution) -> Derivatives:
        mutants, width = self._mutants, self._width
        dual = solution.dual[mutants.order]
        precision = np.empty(len(dual))
        rho, rest = self._rho[mutants.sites], self._rest[mutants.sites]

        def sweep(indices: range) -> tuple[Floats, Floats, Floats]:
            by_rho, by_rest = np.zeros_like(rho), np.zeros_like(rest)
            pulled = np.zeros_like(solution.latent)
            for index in indices:
                group, inverse = mutants.groups[index], self._inverses[index]
                v, gains = dual[group.rows], self._gains[group.rows]
                a, b = mutants.letters[:, group.rows]
                spread = gains @ self._shared_covariance[np.ix_(group.shared, group.shared)]
                pulled[group.shared] += self._design(index).T @ v
                by_design = v @ solution.latent[group.shared].T - spread
                pair_loops.add_rho_gradient(by_design, rho, group.first, group.second, a, b, by_rho)
                own = np.diagonal(inverse) if inverse.ndim == 2 else inverse
                precision[group.rows] = own - np.einsum("ij,ij->i", spread, gains)
                if inverse.ndim == 2:
                    weights = np.hstack([v, spread]) @ np.hstack([v, gains]).T
                    pair = (group.first, group.second)
                    pair_loops.add_block_gradient(weights, inverse, rest, *pair, a, b, by_rest)
            return by_rho, by_rest, pulled

        by_rho, by_rest, pulled = (
            np.sum(parts, axis=0) for parts in zip(*thread_map(sweep, self._shares), strict=True)
        )
        by_variance = 0.25 * np.vdot(by_rest, rest)  # Each block is linear in two sites' C.
        by_rest = 0.5 * self._variance * by_rest
        # The gradient in Sigma is (X'V V'X - X'QX) / 2, of which its own blocks are needed.
        absorbed = self._information @ self._shared_covariance
        for index, own in enumerate([slice(0, 1), *(slice(s, s + width) for s in mutants.offsets)]):
            by_prior = pulled[own] @ pulled[own].T - self._information[own, own]
            by_prior = 0.5 * (by_prior + absorbed[own] @ self._information[:, own])
            by_variance += np.vdot(by_prior, rest[index - 1] if index else 1.0)
            if index:
                by_rest[index - 1] += self._variance * by_prior
        gradient = self._to_factors(by_variance, by_rho, by_rest)
        return Derivatives(gradient, precision[mutants.rank])

    @cached_property
    def _shares(self) -> list[range]:
        count, threads = len(self._mutants.groups), thread_count()
        return [range(first, count, threads) for first in range(min(threads, count))]

    def _design(self, index: int) -> Floats:
        """A group's rows of X, on the constant and its two sites."""
        mutants, group = self._mutants, self._mutants.groups[index]
        a, b = mutants.letters[:, group.rows]
        first, second = mutants.sites[group.first], mutants.sites[group.second]
        return pair_loops.design(self._rho[first], self._rho[second], a, b)

    def _eliminate_blocks(self) -> None:
        mutants = self._mutants
        noise, rest = self.noise[mutants.order], self._rest[mutants.sites]
        self._gains = np.empty((len(noise), 2 * self._width + 1))
        self._inverses: list[Floats] = [np.empty(0)] * len(mutants.groups)

        def sweep(indices: range) -> tuple[Floats, float]:
            information, log_determinant = np.zeros((mutants.n_shared,) * 2), 0.0
            for index in indices:
                group, design = mutants.groups[index], self._design(index)
                if group.is_block:
                    a, b = mutants.letters[:, group.rows]
                    first, second = self._variance * rest[group.first], rest[group.second]
                    block = pair_loops.block(first, second, a, b, noise[group.rows])
                    log_determinant += factorise(block)
                    self._inverses[index] = invert_factorised(block)
                    gains = block @ design
                else:
                    log_determinant += np.log(noise[group.rows]).sum()
                    self._inverses[index] = 1 / noise[group.rows]
                    gains = design / noise[group.rows, None]
                self._gains[group.rows] = gains
                pair_loops.scatter_add(information, group.shared, design.T @ gains)
            return information, log_determinant

        parts, log_determinants = zip(*thread_map(sweep, self._shares), strict=True)
        self._information = sum(parts[1:], parts[0])
        values, vectors = np.linalg.eigh(self._variance * rest)
        roots = vectors * np.sqrt(np.maximum(values, 0))[:, None, :]
        root = (np.sqrt(self._variance), roots)
        transposed = (root[0], roots.transpose(0, 2, 1))
        schur = _times_blocks(_times_blocks(self._information, *root).T, *root)
        schur.flat[:: len(schur) + 1] += 1
        self.log_determinant = factorise(schur) + sum(log_determinants)
        whitened = _times_blocks(invert_factorised(schur), *transposed)
        self._shared_covariance = _times_blocks(whitened.T, *transposed)

    def _times_prior(self, loadings: Floats) -> Floats:
        return self._variance * _times_blocks(loadings, 1.0, self._rest[self._mutants.sites])

    def _shared_variance(self, loadings: Floats) -> Floats:
        if np.count_nonzero(loadings[:16]) > 0.15 * loadings[:16].size:
            return np.einsum("ij,ij->i", loadings @ self._shared_covariance, loadings)
        return pair_loops.sparse_quadratic(loadings, self._shared_covariance)

    def _block_summaries(self, reader: RowReader) -> tuple[Floats, Floats]:
        """For each slot, the variance that its block removes, and its pull on the shared terms."""
        removed = np.empty((reader.n_slots, 1))
        gains = np.empty((reader.n_slots, self._gains.shape[1]))

        def summarise(item: tuple[int, slice]) -> None:
            block, slots = item
            cross = reader.block_covariance(block, slots)
            removed[slots, 0] = np.einsum("ij,ij->i", cross @ self._inverses[block], cross)
            gains[slots] = cross @ self._gains[self._mutants.groups[block].rows]

        thread_map(summarise, reader.blocks())
        return removed, gains

    def _reader(self, rows: Rows) -> RowReader:
        return RowReader(self._mutants, self._rho, self._rest, self._variance, rows)

    def _readers(self, rows: Rows) -> list[tuple[slice, RowReader]]:
        few = rows.used.sum(axis=1).max() <= max(_MAX_VECTORS, self._width + 1)
        parts = slices(len(rows), len(rows) if few else _MAX_VECTORS)
        return [(part, self._reader(rows[part])) for part in parts]

    def _to_factors(self, by_variance: float, by_rho: Floats, by_rest: Floats) -> list[Floats]:
        """Carry the gradient from the variance, rho and C back to the kernel's own arrays."""
        assert isinstance(self.kernel, ProductKernel)
        sites, reference = self._mutants.sites, self._mutants.reference
        rho, everywhere = self._rho[sites], np.arange(len(reference))
        by_rest = (by_rest + by_rest.transpose(0, 2, 1)) / 2
        by_rho = by_rho - 2 * np.einsum("pcd,pd->pc", by_rest, rho)
        by_scaled = np.zeros_like(self._rest)
        by_scaled[sites] = by_rest
        by_scaled[sites, reference[sites], :] += by_rho / 2
        by_scaled[sites, :, reference[sites]] += by_rho / 2
        gradient = by_scaled / self._at_reference[:, None, None]
        through_scale = by_variance * self._variance - np.einsum(
            "pcd,pcd->p", gradient, self.kernel.factors
        )
        gradient[everywhere, reference, reference] += through_scale / self._at_reference
        return [np.array(by_variance * self._variance / self.kernel.variance), gradient]


def _times_blocks(matrix: Floats, corner: float, blocks: Floats) -> Floats:
    """`matrix` times the block-diagonal matrix of a number and a stack of square blocks."""
    out = np.empty(matrix.shape)
    out[:, 0] = corner * matrix[:, 0]
    width = blocks.shape[1]
    for index, block in enumerate(blocks):
        columns = slice(1 + index * width, 1 + (index + 1) * width)
        np.matmul(matrix[:, columns], block, out=out[:, columns])
    return out
