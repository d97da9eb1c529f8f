"""The letter probabilities pi that a gauge averages under: reading and checking them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gaugewise.core.arrays import Codes, Floats
from gaugewise.core.errors import InputError
from gaugewise.core.library import Library

type SitePi = Mapping[str, float] | Sequence[float] | Floats
type Pi = str | SitePi | Sequence[SitePi]
"""`uniform`, `library`, `wild-type`, or probabilities by letter, for all sites or for each."""

NAMED_PI = ("uniform", "library", "wild-type")


def plain_pi(pi: Any) -> Any:
    """pi as text, lists and dictionaries, which compare by value and can be saved."""
    if isinstance(pi, str):
        return pi if pi in NAMED_PI else _parse_pi(pi)
    if hasattr(pi, "items"):
        return {str(letter): float(value) for letter, value in pi.items()}
    return [plain_pi(item) for item in pi] if np.iterable(pi) else float(pi)


def _parse_pi(text: str) -> Any:
    """`0.1,0.2,0.3,0.4` or `A=0.3,C=0.7`, with semicolons between sites that differ."""
    sites: list[Any] = []
    try:
        for site in text.split(";"):
            cells = [cell.strip().rpartition("=") for cell in site.split(",")]
            values = [float(value) for _, _, value in cells]
            letters = [letter.strip() for letter, _, _ in cells]
            sites.append(dict(zip(letters, values, strict=True)) if "=" in site else values)
    except ValueError:
        raise unreadable_pi(text) from None
    return sites[0] if len(sites) == 1 else sites


def unreadable_pi(pi: object) -> InputError:
    return InputError(
        f"Cannot read pi {pi!r}. Give {', '.join(NAMED_PI)}, or probabilities such as "
        "A=0.3,C=0.2,G=0.2,T=0.3."
    )


def resolve_pi(pi: Any, library: Library, reference: Codes | None) -> Floats:
    space = library.space
    if pi == "uniform":
        return library.uniform
    if pi == "library":
        return library.frequencies
    if pi == "wild-type":
        assert reference is not None
        return np.eye(space.width)[reference]
    if isinstance(pi, float):
        raise InputError(f"pi needs one probability for each letter, not the number {pi}.")
    shared = isinstance(pi, dict) or all(isinstance(item, float) for item in pi)
    sites = [pi] * space.length if shared else pi
    if len(sites) != space.length:
        raise InputError(f"pi is given for {len(sites)} sites, but there are {space.length}.")
    resolved = np.zeros(space.mask.shape)
    for site, given in enumerate(sites):
        where = f"pi at position {space.positions[site]}"
        if isinstance(given, dict):
            resolved[site, [space.code(site, letter) for letter in given]] = list(given.values())
        elif not (isinstance(given, list) and all(isinstance(item, float) for item in given)):
            raise unreadable_pi(given)
        elif len(given) == space.sizes[site]:
            resolved[site, : len(given)] = given
        else:
            raise InputError(
                f"{where} has {len(given)} numbers for the {space.sizes[site]} letters "
                f"{space.separator.join(space.alphabets[site])}."
            )
        if not (resolved[site].min() >= 0 and abs(resolved[site].sum() - 1) < 1e-3):
            raise InputError(f"{where} must be non-negative and sum to 1, but is {given}.")
    return resolved / resolved.sum(axis=1, keepdims=True)
