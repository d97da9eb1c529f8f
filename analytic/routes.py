"""How the evidence of a table is evaluated while learning: whole, or as a sum over blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gaugewise.analytic.evidence import Part
from gaugewise.analytic.partition import MOST_HELD_OUT, shuffled_ranks, similar_blocks
from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.analytic.solvers import (
    BlockedSolver,
    DenseSolver,
    GridSolver,
    Solver,
    named_solver,
    structured_costs,
)
from gaugewise.core.arrays import Floats, Mask
from gaugewise.core.kernels import Kernel
from gaugewise.core.measurements import Measurements
from gaugewise.core.prior import Prior
from gaugewise.core.rows import Rows
from gaugewise.core.scaling import ScaledRows
from gaugewise.core.threads import thread_map

FINAL_BLOCK = 2000
TRIAL_BLOCK = 1000
_TRIAL_BLOCKS = 50
_TRIAL_FLOPS = 2.5e10


@dataclass(frozen=True, eq=False)
class Route:
    parts: list[Part]

    @classmethod
    def whole(cls, data: Measurements, kernel: Kernel, solver: str) -> Route:
        """Every row, by the cheapest route or by the solver that the user named."""
        chosen = (
            cheapest(data, kernel, FINAL_BLOCK)[0] if solver == "auto" else named_solver(solver)
        )
        if chosen is not BlockedSolver:
            return cls([Part(data, chosen)])
        return cls([Part(data.take(rows), DenseSolver) for rows in _blocks(data, FINAL_BLOCK)])

    @property
    def description(self) -> str:
        if len(self.parts) > 1:
            return f"the exact evidence of {len(self.parts)} blocks of similar sequences, summed"
        if self.parts[0].solver is GridSolver:
            return "the evidence, with its gradient estimated by the grid solver"
        return "the exact evidence"


@dataclass(frozen=True, eq=False)
class Trial(Route):
    """A quicker route on some of the rows, with others held out to score what it learns."""

    held_out: list[Measurements]

    @classmethod
    def of(cls, data: Measurements, kernel: Kernel, seed: int) -> Trial:
        n = len(data.distinct)
        ranks, count = shuffled_ranks(data, seed), min(n // 5, MOST_HELD_OUT)
        solver, cost = cheapest(data, kernel, FINAL_BLOCK)
        if solver in (BlockedSolver, DenseSolver):
            blocks = _blocks(data, TRIAL_BLOCK)
            blocks = blocks[:: -(-len(blocks) // _TRIAL_BLOCKS)]
            held = [block & (ranks < n // 5) for block in blocks]
            pairs = [(b & ~h, h) for b, h in zip(blocks, held, strict=True) if (b & ~h).any()]
            parts = [Part(data.take(rows), DenseSolver) for rows, _ in pairs]
            return cls(parts, [data.take(rows) for _, rows in pairs])
        kept = n - count
        if solver is not GridSolver and cost > _TRIAL_FLOPS:
            kept = int(kept * max(0.25, (_TRIAL_FLOPS / cost) ** 0.5))
        training = data.take(ranks >= n - kept)
        if solver not in structured_costs(kernel, training.distinct):
            training = data  # Holding rows out moved the consensus; they are left in, unscored.
            count = 0
        return cls([Part(training, solver)], [data.take(ranks < count)])

    def squared_errors(self, prior: Prior, *, leave_one_out: bool = False) -> Floats:
        """Of the posterior mean, for each held-out row.

        Leave-one-out adds the other rows, where the solver has it. It flatters a model for each
        hyperparameter learned from them, so it compares only models with about as many.
        """

        def errors(pair: tuple[Part, Measurements]) -> Floats:
            part, held = pair
            conditioned, found = part.condition(prior), [np.zeros(0)]
            if len(held):
                rows = ScaledRows.of(Rows.sequences(held.space, held.codes), prior)
                found.append(conditioned.mean(rows)[0] - held.y)
            if leave_one_out and (left_out := conditioned.leave_one_out()) is not None:
                found.append(left_out[0] - part.data.y)
            return np.square(np.concatenate(found))

        return np.concatenate(thread_map(errors, zip(self.parts, self.held_out, strict=True)))

    def overconfidence(self, prior: Prior) -> float:
        """By what factor held-out errors clearly exceed the predicted variance, or else 1."""
        if self.parts[0].solver is GridSolver:
            return 1.0  # Its variances are dear, and its tables too large to overfit.
        ratios = [np.zeros(0)]
        for part, held in zip(self.parts, self.held_out, strict=True):
            predicted = GaussianProcess(part.data, prior, part.solver.name).predict(held)
            ratios.append(np.square((predicted["mean"] - held.y) / predicted["sd_observed"]))
        if len(squares := np.concatenate(ratios)) < 20:
            return 1.0
        return max(1.0, float(squares.mean() - squares.std() / np.sqrt(len(squares))))


def cheapest(data: Measurements, kernel: Kernel, block: int) -> tuple[type[Solver], float]:
    """The solver to learn with, where `BlockedSolver` stands for blocks, and its flops a step."""
    n = len(data.distinct)
    costs = structured_costs(kernel, data.distinct)
    if n <= block:
        costs[DenseSolver] = float(n) ** 3
    else:
        costs[BlockedSolver] = float(n) * block**2
    # An approximate route has to be several times cheaper to be worth it.
    handicap: dict[type[Solver], float] = {GridSolver: 2.0, BlockedSolver: 8.0}
    solver = min(costs, key=lambda solver: costs[solver] * handicap.get(solver, 1.0))
    return solver, costs[solver]


def _blocks(data: Measurements, size: int) -> list[Mask]:
    block = similar_blocks(data.distinct, data.space.width, size)[data.group]
    return [block == index for index in range(block.max() + 1)]
