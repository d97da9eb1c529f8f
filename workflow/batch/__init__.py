"""Many inputs at once, on this machine's cores or on a Dask cluster."""

from gaugewise.core.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "batch.alignments": ["contacts"],
        "batch.fits": ["fit"],
        "batch.pools": ["workers"],
        "core.executor": ["WorkerError", "Workers"],
    },
)
