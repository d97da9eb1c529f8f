"""What both routes to a contact probability share: alignments, structures and the prior."""

from gaugewise.core.errors import InputError

METHODS = ("pseudo-likelihood", "contrastive-divergence")
"""The ways to fit couplings, the default first."""


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
