"""Cholesky factors and inverses, in place and without the GIL.

SciPy's Python wrappers of LAPACK hold the GIL, which would leave all but one core idle when many
blocks are factorised. These call the same library through its documented Cython interface.
"""

import ctypes
from contextlib import nullcontext
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import ConvergenceError
from gaugewise.core.kernels.loops import compiled
from gaugewise.core.threads import single_threaded_blas

_SMALL = 1000


def factorise(matrix: Floats) -> float:
    """Put the Cholesky factor in the lower triangle, and return the matrix's log determinant."""
    if _call("potrf", matrix):
        raise ConvergenceError(
            "The kernel plus the noise is singular to working precision: the noise variance is "
            "too small beside the kernel's. Raise noise_var, or let it be learned."
        )
    return 2 * float(np.log(np.diagonal(matrix), dtype=float).sum())


def invert_factorised(factor: Floats) -> Floats:
    """Turn what `factorise` left into the whole inverse of the original matrix."""
    _call("potri", factor)
    _mirror(factor)
    return factor


@cache
def _routine(name: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * 4)(address)


def _call(name: str, matrix: Floats) -> int:
    assert matrix.flags.c_contiguous
    size, info = ctypes.c_int(len(matrix)), ctypes.c_int(0)
    routine = _routine({"float32": "s", "float64": "d"}[matrix.dtype.name] + name)
    side = ctypes.byref(size)
    # SciPy's threads would wait for cores on which NumPy's are still spinning.
    with single_threaded_blas() if len(matrix) <= _SMALL else nullcontext():
        routine(b"U", side, matrix.ctypes.data, side, ctypes.byref(info))  # C's lower triangle.
    return info.value


@compiled
def _mirror(matrix: Floats) -> None:
    size, tile = len(matrix), 32
    for top in range(0, size, tile):
        for left in range(top, size, tile):
            for i in range(top, min(top + tile, size)):
                for j in range(max(left, i + 1), min(left + tile, size)):
                    matrix[i, j] = matrix[j, i]
