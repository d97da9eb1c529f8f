"""Sampling with nutpie, reusing compiled models whose graphs differ only in their data."""

from __future__ import annotations

import dataclasses
import warnings
from collections import deque
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from pytensor.compile import SharedVariable
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import graph_inputs
from threadpoolctl import threadpool_limits

from gaugewise.core.errors import ConvergenceError, InputError
from gaugewise.core.limits import require_memory, thread_count
from gaugewise.core.progress import progress
from gaugewise.models.description import DERIVED, description_of, random_parts

_FOUR_CHAINS = 400
_compiled: deque[tuple[_Graph, Any]] = deque(maxlen=8)


def draw_samples(
    model: pm.Model,
    draws: int | None,
    tune: int | None,
    chains: int | None,
    seed: int,
    target_accept: float | None,
) -> xr.DataTree:
    """Run NUTS. An interrupt keeps the draws made so far."""
    description = description_of(model)
    graph = _Graph(model)
    size = sum(int(np.prod(shape)) for shape in graph.shapes)
    is_plain = description.why_no_closed_form is None
    if tune is None:
        tune = 300 if is_plain else 500
    if chains is None:
        chains = 4 if size <= _FOUR_CHAINS else 2
    draws = 1000 if draws is None else draws
    if min(draws, tune) < 10 or chains < 1 or seed < 0 or not 0 < (target_accept or 0.5) < 1:
        raise InputError(
            "Sampling needs at least 1 chain, 10 draws and 10 tuning steps, a seed of 0 or more, "
            "and a target acceptance between 0 and 1."
        )
    # nutpie holds each draw with its deterministics, tuning included, and copies them at the end.
    each = 8 * size * chains * (2 if is_plain else 4)
    require_memory(
        each * (draws + tune),
        f"Keeping {chains} chains of {draws:,} draws of {size:,} variables",
        "Ask for fewer draws, use a kernel of lower order, or use the approximate mode.",
    )
    if target_accept is None:
        target_accept = 0.8 if is_plain else 0.97 if description.interactions else 0.9
    with progress("Compiling the model"):
        compiled = _compile(model, graph, random_parts(model) == description.own_variables)
    with threadpool_limits(1), progress("Sampling", chains * (draws + tune)) as advance:
        shown = 0

        def report(states: list[Any]) -> None:
            nonlocal shown
            advance((done := sum(state.finished_draws for state in states)) - shown)
            shown = done

        try:
            tree = nutpie.sample(
                compiled,
                draws=draws,
                tune=tune,
                chains=chains,
                cores=min(chains, thread_count()),
                seed=seed,
                save_warmup=False,
                progress_bar=False,
                progress_callback=report,
                target_accept=target_accept,
            )
        except RuntimeError as error:
            raise ConvergenceError(f"The sampler could not run: {error}") from error
    tree = _finished_part(tree, draws)
    posterior = tree["posterior"].to_dataset()
    # A reused model has the labels of the data that it was first compiled for.
    labels = {dim: list(model.coords[dim]) for dim in posterior.dims if model.coords.get(dim)}
    tree["posterior"] = posterior.assign_coords(labels)
    return tree


class _Graph:
    """A model's density and outputs, in a form that can be compared with another's."""

    def __init__(self, model: pm.Model) -> None:
        kept = [v for v in model.unobserved_value_vars if v.name not in DERIVED]
        self.names = [variable.name for variable in kept]
        self.outputs = [model.logp(), *kept]
        found = {v.name: v for v in graph_inputs(self.outputs) if isinstance(v, SharedVariable)}
        self.shared = {name: found[name] for name in sorted(found, key=str)}
        self.inputs = [*model.value_vars, *self.shared.values()]
        lengths = {dim: len(labels) for dim, labels in model.coords.items() if labels is not None}
        self.shapes = [
            [lengths.get(dim, 1) for dim in model.named_vars_to_dims.get(rv.name, ())]
            for rv in model.free_RVs
        ]
        arrays = [(n, np.shape(v.get_value(borrow=True))) for n, v in self.shared.items()]
        self.outline = (self.names, self.shapes, arrays, lengths)

    def matches(self, other: _Graph) -> bool:
        return self.outline == other.outline and equal_computations(
            self.outputs, other.outputs, self.inputs, other.inputs
        )


def _compile(model: pm.Model, graph: _Graph, is_unchanged: bool) -> Any:
    compiled = next((c for g, c in _compiled if is_unchanged and g.matches(graph)), None)
    if compiled is None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*is faster on contiguous arrays.*")
            # The collection's own parameters are valid by construction, and checks are slow.
            checks, model.check_bounds = model.check_bounds, model.check_bounds and not is_unchanged
            try:
                compiled = nutpie.compile_pymc_model(model, var_names=graph.names)
            finally:
                model.check_bounds = checks
        if not is_unchanged:
            return compiled
        _compiled.append((graph, compiled))
    names = {variable.name for variable in compiled.shared_var_keys} & set(graph.shared)
    compiled = compiled.with_data(**{name: graph.shared[name].get_value() for name in names})

    def near_origin(seed: int | None = None) -> np.ndarray:
        """These models' coordinates are scaled so that the origin is a good start."""
        return np.random.default_rng(seed).uniform(-1, 1, compiled.n_dim)

    return dataclasses.replace(compiled, initial_point_func=near_origin)


def _finished_part(tree: xr.DataTree, draws: int) -> xr.DataTree:
    """Cut an interrupted run to the draws that all its chains reached."""
    energy = tree["sample_stats"].get("energy") if "sample_stats" in tree.children else None
    made = np.zeros(1, int) if energy is None else np.isfinite(np.asarray(energy)).sum(axis=1)
    if made.min() == draws:
        return tree
    if made.max() < 10:
        raise KeyboardInterrupt
    kept = np.flatnonzero(made >= made.max() / 2)
    tree = tree.isel(chain=kept, draw=slice(int(made[kept].min())), missing_dims="ignore")
    tree["sample_stats"].attrs["draws_asked_for"] = draws
    return tree
