"""Recognising the alphabet and the wild type of a library from its sequences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugewise.core.arrays import Codes, Floats, Ints
from gaugewise.core.errors import InputError, LimitError
from gaugewise.core.space import (
    BINARY,
    DNA,
    GAP,
    PROTEIN,
    RNA,
    SEPARATOR,
    STOP,
    Position,
    Space,
)

MAX_LENGTH = 20_000
_STRAY_SHARE = 0.1
"""Letters outside a standard alphabet are taken for mistakes while they are rarer than this."""


def recognise_space(
    sequences: Sequence[Any],
    alphabet: str | Sequence[str] | None = None,
    positions: Iterable[Position] | None = None,
) -> Space:
    """The space that most of `sequences` lie in. Encoding them then names any that do not."""
    rows = [row for row in sequences if hasattr(row, "__len__")]
    is_text = set(map(type, rows)) <= {str, np.str_}
    if is_text and rows and SEPARATOR in rows[0]:
        rows, is_text = [row.split(SEPARATOR) for row in rows], False
    length = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    if length == 0:
        raise InputError("The sequences are empty. Give each as text or as a list of letters.")
    check_length(length)
    if alphabet is not None:
        return Space([alphabet] * length, positions)
    if is_text:
        return Space(_site_alphabets(rows, length), positions)
    columns = zip(*(row for row in rows if len(row) == length), strict=True)
    return Space([sorted(set(map(str, column))) for column in columns], positions)


def check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise LimitError(f"The sequences have length {length:,}; the limit is {MAX_LENGTH:,}.")


def _site_alphabets(rows: Sequence[str], length: int) -> list[str]:
    """One alphabet throughout, unless some sites hold digits and others letters, as in DKE3."""
    sample = [row for row in rows[:: len(rows) // 200 + 1] if len(row) == length]
    digits = [2 * sum(map(str.isdigit, site)) > len(site) for site in zip(*sample, strict=True)]
    if all(digits) or not any(digits):
        return [recognise_letters(rows)] * length
    text = "".join(row for row in rows if len(row) == length)
    letters = recognise_letters(["".join(text[i::length] for i in range(length) if not digits[i])])
    return [
        "".join(sorted(filter(str.isdigit, set(text[i::length])))) if digits[i] else letters
        for i in range(length)
    ]


def recognise_letters(rows: Sequence[str]) -> str:
    """The standard alphabet that these sequences are written in, or else the letters seen."""
    text = "".join(rows)
    counts = _character_counts(text.upper())
    if not text.isupper() and len(set(rows)) > 1 == len({row.upper() for row in rows}):
        return "".join(sorted(set(text)))  # Case is all that varies, as in the genotype aBc.
    seen = set(counts)
    extras = "".join(sorted(seen & {STOP, GAP}))

    def share(letters: str) -> float:
        return sum(counts.get(letter, 0) for letter in letters) / len(text)

    nucleic = RNA if share("U") > share("T") else DNA
    strays = seen - set(DNA + RNA + GAP)
    if seen <= set(BINARY) or (share(BINARY) > 1 - _STRAY_SHARE and not "".join(seen).isdigit()):
        return BINARY
    # Every nucleotide code is also an amino acid, so one stray N must not make DNA a protein.
    if (share(DNA + "U") > 1 - _STRAY_SHARE and len(strays) <= 5) or (
        strays <= {"N", "X"} and len(seen & set(nucleic)) >= 3
    ):
        return nucleic + extras.replace(STOP, "")
    if seen <= set(PROTEIN + extras) or (share(PROTEIN) > 1 - _STRAY_SHARE and len(seen) > 4):
        return PROTEIN + extras
    if len(seen & set(nucleic)) >= 3 and sum(counts[letter] for letter in strays) == 1:
        return nucleic + extras.replace(STOP, "")  # One slip in a table too small for shares.
    return "".join(sorted(letter for letter in seen if letter.isalnum() or letter in "*-+"))


def _character_counts(text: str) -> dict[str, int]:
    if not text.isascii():
        return Counter(text)
    chars = np.frombuffer(text.encode(), np.uint8)
    counts = np.zeros(128, np.int64)
    for start in range(0, len(chars), 1 << 18):  # bincount widens its input to eight bytes.
        counts += np.bincount(chars[start : start + (1 << 18)], minlength=128)
    return {chr(c): int(counts[c]) for c in np.flatnonzero(counts)}


def consensus(codes: NDArray[np.integer]) -> Ints:
    """The commonest letter at each site."""
    return np.array([np.bincount(column).argmax() for column in codes.T])


def recognise_wild_type(counts: Floats) -> Codes | None:
    """The consensus of (length, width) letter counts, if the library is built around it.

    In a combinatorial library the consensus is an accident of sampling, not the wild type.
    """
    ranked = np.sort(counts, axis=1)[:, ::-1]
    varied = ranked[:, 1:].any(axis=1)
    if not varied.any():
        return None
    top, runner_up = ranked[varied, 0], ranked[varied, 1]
    if (top >= 2 * runner_up).all() and top.mean() >= 0.6 * counts[0].sum():
        return counts.argmax(axis=1).astype(np.int16)
    return None
