"""Prior covariances of a function on sequence space, as immutable values."""

from gaugewise.core.kernels.base import Kernel, SumKernel, Term
from gaugewise.core.kernels.graded import GradedKernel, krawtchouk
from gaugewise.core.kernels.interactions import InteractionKernel
from gaugewise.core.kernels.product import ProductKernel
from gaugewise.core.kernels.subsets import SubsetKernel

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
