"""Quadratic penalties on one-hot weights. Each sets a prior on the function and picks a gauge."""

from gaugewise.core.regularizers.base import Regularizer
from gaugewise.core.regularizers.diagonal import (
    DiagonalAnswer,
    has_diagonal_regularizer,
    walsh_hadamard_penalties,
    walsh_hadamard_prior,
    wild_type_prior,
)
from gaugewise.core.regularizers.linear_gauge import LinearGauge

__all__ = [
    "DiagonalAnswer",
    "LinearGauge",
    "Regularizer",
    "has_diagonal_regularizer",
    "walsh_hadamard_penalties",
    "walsh_hadamard_prior",
    "wild_type_prior",
]
