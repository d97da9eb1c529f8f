"""Prior covariances of a function on sequence space, as immutable values."""

from gaugewise.core.kernels.base import Kernel, SumKernel, Term
from gaugewise.core.kernels.interactions import (
    GradedKernel,
    InteractionKernel,
    SubsetKernel,
    krawtchouk,
)
from gaugewise.core.kernels.product import ProductKernel

__all__ = [
    "GradedKernel",
    "InteractionKernel",
    "Kernel",
    "ProductKernel",
    "SubsetKernel",
    "SumKernel",
    "Term",
    "krawtchouk",
]
