"""Sampling with nutpie, reusing compiled models whose graphs differ only in their data."""

from __future__ import annotations

import dataclasses
import math
import warnings
from collections import deque
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from pymc.logprob.abstract import MeasurableOp
from pytensor.graph.traversal import ancestors
from pytensor.tensor.sharedvar import TensorSharedVariable
from pytensor.tensor.variable import TensorConstant
from threadpoolctl import threadpool_limits

from gaugewise.core.errors import ConvergenceError, InputError
from gaugewise.core.limits import require_memory, thread_count
from gaugewise.core.progress import progress
from gaugewise.models.description import DERIVED, description_of, random_parts
from gaugewise.models.linear import packs_of

_FOUR_CHAINS = 400
_compiled: deque[tuple[list[Any], Any]] = deque(maxlen=8)


def run_size(
    model: pm.Model, draws: int | None, tune: int | None, chains: int | None, min_depth: int = 0
) -> tuple[int, int, int]:
    """The draws, tuning steps and chains of a run, once it is known to fit in memory."""
    size = count_variables(model)
    is_plain = description_of(model).why_no_closed_form is None
    if tune is None:
        tune = 300 if is_plain or min_depth else 500
    if chains is None:
        chains = 4 if size <= _FOUR_CHAINS else 2
    if draws is None:
        draws = (3000 if min_depth else 4000) // max(chains, 2)
    if min(draws, tune) < 10 or chains < 1:
        raise InputError("Sampling needs at least 1 chain, 10 draws and 10 tuning steps.")
    # nutpie holds each draw with its deterministics, tuning included, and copies them at the end.
    each = 8 * size * chains * (2 if is_plain else 4)
    require_memory(
        each * (draws + tune),
        f"Keeping {chains} chains of {draws:,} draws of {size:,} variables",
        "Ask for fewer draws, use a kernel of lower order, or use the approximate mode.",
    )
    return draws, tune, chains


def draw_samples(
    model: pm.Model,
    draws: int | None,
    tune: int | None,
    chains: int | None,
    seed: int,
    target_accept: float | None,
    min_depth: int = 0,
) -> xr.DataTree:
    """Run NUTS. Trajectories have at least 2 ** `min_depth` steps. An interrupt keeps the draws."""
    description = description_of(model)
    draws, tune, chains = run_size(model, draws, tune, chains, min_depth)
    if seed < 0 or not (target_accept is None or 0 < target_accept < 1):
        raise InputError("The seed must be 0 or more, and the target acceptance between 0 and 1.")
    is_plain = description.why_no_closed_form is None
    if target_accept is None:
        target_accept = 0.8 if is_plain else 0.97 if description.interactions else 0.9
    with progress("Compiling the model"):
        compiled = _compile(model, random_parts(model) == description.own_variables)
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
                mindepth=min_depth,
            )
        except RuntimeError as error:
            raise ConvergenceError(f"The sampler could not run: {error}") from error
    tree = _finished_part(tree, draws)
    posterior = tree["posterior"].to_dataset()
    # A reused model has the labels of the data that it was first compiled for.
    labels = {dim: list(model.coords[dim]) for dim in posterior.dims if model.coords.get(dim)}
    tree["posterior"] = posterior.assign_coords(labels)
    return tree


def count_variables(model: pm.Model) -> int:
    dims = (model.named_vars_to_dims.get(variable.name, ()) for variable in model.free_RVs)
    return sum(math.prod(len(model.coords.get(dim) or [0]) for dim in own) for own in dims)


def _outline(model: pm.Model) -> list[Any]:
    """The model's graph as a value, equal for models that differ only in their shared data."""
    outputs = [*model.basic_RVs, *(v for v in model.deterministics if v.name not in DERIVED)]
    outputs += [model.rvs_to_values[variable] for variable in model.observed_RVs]
    outline: list[Any] = [{dim: len(labels or ()) for dim, labels in model.coords.items()}]
    numbers: dict[Any, int] = {}
    for variable in ancestors(outputs):
        numbers[variable] = len(numbers)
    for variable in numbers:
        if (node := variable.owner) is not None:
            # Distributions are made anew for each model, so only their names can be compared.
            is_random = isinstance(node.op, MeasurableOp)
            own: tuple[Any, list[int]] = (
                str(node.op) if is_random else node.op,
                [numbers[v] for v in node.inputs],
            )
        elif isinstance(variable, TensorConstant):
            own = (variable.data.tobytes(), [])
        else:
            is_data = isinstance(variable, TensorSharedVariable)
            own = (None, list(variable.get_value(borrow=True).shape) if is_data else [])
        outline.append((variable.name, variable.type, *own))
    return outline


def _compile(model: pm.Model, is_unchanged: bool) -> Any:
    # The centred form's metric is a constant that the graph does not show.
    outline = _outline(model) if is_unchanged and description_of(model).form != "centred" else None
    compiled = next((c for known, c in _compiled if known == outline), None)
    if compiled is None:
        names = [v.name for v in (*model.free_RVs, *model.deterministics) if v.name not in DERIVED]
        # The collection's own parameters are valid by construction, and checks are slow.
        checks, model.check_bounds = model.check_bounds, model.check_bounds and not is_unchanged
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*is faster on contiguous arrays.*")
                compiled = nutpie.compile_pymc_model(model, var_names=names)
        finally:
            model.check_bounds = checks
        if outline is None:
            return compiled
        _compiled.append((outline, compiled))
    shared = {variable.name: variable for variable in (*model.data_vars, *packs_of(model).values())}
    compiled = compiled.with_data(
        **{v.name: shared[v.name].get_value() for v in compiled.shared_var_keys}
    )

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
