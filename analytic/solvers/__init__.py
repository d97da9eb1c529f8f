"""Five ways to apply (K + noise)^-1, and the choice among them."""

from __future__ import annotations

import math

from gaugewise.analytic.solvers.base import Solver, letters_seen
from gaugewise.analytic.solvers.blocked import BlockedSolver
from gaugewise.analytic.solvers.dense import DenseSolver
from gaugewise.analytic.solvers.grid import GridSolver
from gaugewise.analytic.solvers.low_rank import WeightSpaceSolver
from gaugewise.analytic.solvers.mutants import Mutants
from gaugewise.analytic.solvers.near_reference import NearReferenceSolver
from gaugewise.core.arrays import Codes
from gaugewise.core.basis import basis_size, grid_size
from gaugewise.core.errors import InputError
from gaugewise.core.kernels import InteractionKernel, Kernel, ProductKernel
from gaugewise.core.limits import memory_budget

SOLVERS: dict[str, type[Solver]] = {
    solver.name: solver
    for solver in (DenseSolver, GridSolver, NearReferenceSolver, WeightSpaceSolver, BlockedSolver)
}
DENSE_LIMIT = 10_000
MAX_GRID = 2 * 10**7
_GRID_FLOPS = 1.2e5
"""The cost of one evidence gradient for each cell of the grid, in dense-algebra flops."""


def named_solver(name: str) -> type[Solver]:
    if name not in SOLVERS:
        raise InputError(f"Unknown solver {name!r}. Choose from auto, {', '.join(SOLVERS)}.")
    return SOLVERS[name]


def structured_costs(kernel: Kernel, codes: Codes) -> dict[type[Solver], float]:
    """The solvers that can use these data's structure, with the flops of an evidence gradient."""
    letters, budget = letters_seen(codes, kernel.space.width), memory_budget()
    costs: dict[type[Solver], float] = {}
    cells = grid_size(letters) * len(kernel.terms)
    if cells <= MAX_GRID and GridSolver.bytes_needed(cells) <= budget:
        # The emptier the grid, the more steps a solve takes.
        costs[GridSolver] = _GRID_FLOPS * max(cells, 10_000) * max(1, cells / len(codes)) ** 0.5
    if all(isinstance(term, InteractionKernel) for term in kernel.terms):
        size = sum(basis_size(term, letters) for term in kernel.terms)
        if WeightSpaceSolver.bytes_needed(size) <= budget:
            sample = codes[:: max(1, len(codes) // 100)]
            is_near_reference = (sample != sample[0]).mean() < 0.1  # Its design is then sparse.
            n_dense = min(len(codes), size) if is_near_reference else len(codes)
            costs[WeightSpaceSolver] = (3.0 * n_dense + size) * size**2
    if isinstance(kernel, ProductKernel):
        mutants = Mutants.of(codes, kernel.space.width)
        if mutants is not None and mutants.bytes_needed <= budget:
            costs[NearReferenceSolver] = mutants.flops
    return costs


def pick_solver(kernel: Kernel, codes: Codes) -> type[Solver]:
    """The cheapest solver for the posterior, preferring exact ones while they take seconds."""
    n = len(codes)
    costs = structured_costs(kernel, codes)
    if GridSolver in costs:
        costs[GridSolver] = max(50 * costs[GridSolver], 1.01 * DENSE_LIMIT**3)  # For its draws.
    if n <= DENSE_LIMIT and DenseSolver.bytes_needed(n) <= memory_budget():
        costs[DenseSolver] = float(n) ** 3
    elif not costs:
        BlockedSolver.check_size(n)
    fits = 2 * n**2 < 0.7 * memory_budget()
    costs[BlockedSolver] = (
        1.02 * max(n, DENSE_LIMIT) ** 3 * (0.3 if n > 15_000 else 1) if fits else math.inf
    )
    return min(costs, key=costs.__getitem__)
