"""PyMC models. Nothing here imports the closed forms, so agreement between them is evidence."""

from typing import TYPE_CHECKING

from gaugewise.core.lazy import lazy_exports

if TYPE_CHECKING:
    from gaugewise.models.composed import regression as regression
    from gaugewise.models.gaussian import weight_space as weight_space

__getattr__, __dir__, __all__ = lazy_exports(
    __name__, {"models.composed": ["regression"], "models.gaussian": ["weight_space"]}
)
