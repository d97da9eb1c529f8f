"""Priors on hyperparameters: the same nested normals that regularise the evidence."""

from __future__ import annotations

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from gaugewise.core.arrays import Floats
from gaugewise.core.families import Parameter
from gaugewise.core.measurements import Measurements
from gaugewise.models.coordinates import scaled_normal
from gaugewise.models.linear import Tensor, given

_BY_POSITION = ("z", "rho", "scale", "mixing")


def hyperprior(name: str, parameter: Parameter, start: Floats, data: Measurements) -> Tensor:
    """Add a parameter to the current model, as a deterministic on its natural scale."""
    shape, deviation = parameter.shape, parameter.unconstrain(start) - parameter.centre
    dims = _dims(name, shape, data)
    level: Tensor = pt.zeros(())
    for depth, spread in enumerate(parameter.spreads):
        if spread == 0:
            continue
        is_last = depth == len(shape)
        label = name if is_last else f"{name}_shared_{depth}"
        step = parameter.guess_sd(len(data)) if is_last else np.full(shape[:depth], spread / 4)
        above, sd = (
            pt.shape_padright(level, depth - level.ndim),
            given(float(spread)),
        )
        start = deviation.mean(axis=tuple(range(depth, len(shape))))
        level = scaled_normal(label, above, sd, start, step, dims[:depth])
    lower = given(np.asarray(parameter.lower, float))
    natural = parameter.constrain(given(parameter.centre) + level, pt, lower)
    return pm.Deterministic(name, natural, dims=dims)


def _dims(name: str, shape: tuple[int, ...], data: Measurements) -> tuple[str, ...]:
    model, space, dims = pm.modelcontext(None), data.space, []
    for axis, size in enumerate(shape):
        dim, labels = f"{name}_index{axis or ''}", list(map(str, range(size)))
        if name.rpartition(".")[2] in _BY_POSITION and axis == 0:
            dim, labels = "position", list(map(str, space.positions))
        elif (
            name.rpartition(".")[2] in _BY_POSITION and axis == 1 and len(set(space.alphabets)) == 1
        ):
            dim, labels = "letter", list(space.alphabets[0])
        model.add_coord(dim, labels)
        dims.append(dim)
    return tuple(dims)
