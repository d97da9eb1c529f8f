"""Contact probabilities from a multiple sequence alignment.

>>> from gaugewise import contacts
>>> alignment, structure = contacts.simulate_family(length=30)
>>> table = contacts.predict(alignment).table(structure)
"""

from gaugewise.core.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    "gaugewise",
    {
        "analytic.contacts.parameters": ["Parameters", "shipped_parameters"],
        "analytic.contacts.potts": ["Potts", "fit_potts"],
        "analytic.contacts.simulation": ["sample_potts", "simulate_family"],
        "analytic.contacts.training": ["Settings"],
        "contacts.evaluation": ["Evaluation", "evaluate"],
        "contacts.families": ["Family", "read_families"],
        "contacts.plot": ["plot_contacts"],
        "contacts.prediction": ["Prediction", "contact_table", "predict"],
        "contacts.training": ["train"],
        "core.contacts.alignment": ["Alignment"],
        "core.contacts.readers": ["alignment_of", "read_alignment"],
        "core.contacts.structures": ["Structure", "read_structure"],
        "models.contacts": ["laplace_contacts", "potts_contacts"],
    },
)
