"""Gauge-fixed weights with uncertainty for sequence-to-function data.

>>> import gaugewise as gw
>>> fit = gw.fit(gw.datasets.pard3())
>>> weights = fit.weights(gw.Gauge.zero_sum(), max_order=2)
"""

from gaugewise.core.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "analytic.cross_validation": ["CrossValidation", "cross_validate"],
        "analytic.laplace": ["LaplaceFit"],
        "analytic.penalised": ["penalised_function", "penalised_weights"],
        "analytic.posterior": ["GaussianProcess"],
        "building": ["build_model"],
        "comparison": ["compare"],
        "core.errors": [
            "ConvergenceError",
            "GaugewiseError",
            "InputError",
            "LimitError",
            "RangeError",
        ],
        "core.families": ["Parameter"],
        "core.features": ["Features"],
        "core.fixing": ["fix_all_order", "fix_pairwise"],
        "core.gauges": ["Gauge"],
        "core.kernels": ["GradedKernel", "ProductKernel", "SubsetKernel", "krawtchouk"],
        "core.measurements": ["Measurements"],
        "core.posterior": ["Posterior"],
        "core.prior": ["Prior"],
        "core.readers": ["read_measurements", "read_sequences"],
        "core.regularizers": ["LinearGauge", "Regularizer"],
        "core.rows": ["Rows"],
        "core.space": ["Space"],
        "core.weight_tables": ["fix_gauge"],
        "diagnosis": ["Diagnosis", "diagnose"],
        "fitting": ["fit"],
        "ranking": ["rank"],
        "reporting.demo": ["demo"],
        "reporting.report": ["report"],
        "sampled": ["SampledFit"],
        "sampling": ["ConvergenceWarning", "from_tree", "sample"],
        "sensitivity": ["sensitivities"],
        "storage": ["load", "provenance", "save"],
        "validation": ["Validation", "validate"],
    },
    {
        "batch": "batch",
        "contacts": "contacts",
        "curves": "core.curves",
        "datasets": "datasets",
        "families": "core.families",
        "likelihoods": "core.likelihoods",
        "models": "models",
        "plots": "plots",
        "regularizers": "core.regularizers",
    },
)
