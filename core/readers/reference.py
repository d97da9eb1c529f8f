"""The wild type: reading it, and laying it along the positions that mutations name."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike
from gaugewise.core.readers.table import quoted
from gaugewise.core.readers.text import fasta_records, is_fasta, read_utf8
from gaugewise.core.recognition import check_length
from gaugewise.core.space import DNA, STOP, Position

_FILE_ENDING = re.compile(r"\.[A-Za-z]{2,}$")

type Reference = dict[Position, str]
"""The wild type's letter at each position."""


def read_reference(wild_type: PathLike | None) -> str | None:
    """The letters given as text or in a file, without spaces, or the categories of factors."""
    if wild_type is None:
        return None
    text = os.fspath(wild_type)
    data = text.encode(errors="replace")
    if os.path.isfile(path := os.path.expanduser(text)):
        data = read_utf8(Path(path))
    elif not isinstance(wild_type, str) or (_FILE_ENDING.search(text) and not is_fasta(data)):
        raise InputError(f"Cannot read the wild type from {text}: there is no such file.")
    text = data.decode()
    if is_fasta(data):
        records = list(fasta_records(text).values())
        if len(records) > 1:
            raise InputError(f"The wild type's FASTA has {len(records):,} sequences. Give one.")
        text = records[0]
    if not text.strip():
        raise InputError("The wild type is empty.")
    return text.strip() if re.search("[|,]", text) else "".join(text.split())


def is_nucleic(letters: str) -> bool:
    return set(letters.upper()) <= set(DNA + "U-")


def translated(gene: str) -> str:
    from Bio.Seq import translate

    if len(gene) % 3 or "-" in gene:
        raise InputError(
            f"The mutations are in a protein, but the wild type is {len(gene):,} nucleotides, "
            "which are not whole codons. Give the protein's sequence."
        )
    return str(translate(gene))


def number_reference(
    sequence: str, first: int, stated: Reference, culprit: Callable[[Position], str]
) -> Reference:
    """Number `sequence` from `first`, and check it against every letter that mutations state."""
    if sequence.endswith(STOP) and STOP not in stated.values():
        sequence = sequence[:-1]
    check_length(len(sequence))
    positions = range(first, first + len(sequence) + 1)
    with_zero: Reference = dict(zip(positions, sequence, strict=False))
    # HGVS goes from -1 straight to 1, but Enrich2 and others count 0.
    without_zero: Reference = dict(zip(filter(None, positions), sequence, strict=False))
    for reference in (with_zero, without_zero) if first < 0 else (with_zero,):
        if stated.items() <= reference.items():
            return reference
    wrong = [site for site, letter in stated.items() if with_zero.get(site) != letter]
    site = wrong[0]
    if site in with_zero:
        fault = f"the wild type has {with_zero[site]} there"
    else:
        fault = f"the wild type runs from {first} to {first + len(sequence) - 1}"
    message = (
        f"{culprit(site)} has {stated[site]} at position {site}, but {fault}. "
        f"They disagree at {len(wrong):,} of {len(stated):,} positions."
    )
    if starts := fitting_starts(sequence, stated):
        best = min(starts, key=lambda start: abs(start - first))
        message += (
            f" An offset of {best - first:+} would explain it: every letter matches if the wild "
            f"type starts at position {best}. If it does, give --first-position {best}."
        )
    raise InputError(message)


def fitting_starts(sequence: str, letters: Mapping[Position, str]) -> list[int]:
    """Each number for the first letter of `sequence` under which it has all these letters."""
    sites = {site: letter for site, letter in letters.items() if isinstance(site, int)}
    if not sites or len(sites) < len(letters):
        return []
    starts = np.arange(max(sites) - len(sequence) + 1, min(sites) + 1)
    spelled = np.array(list(sequence))
    for site, letter in sites.items():
        starts = starts[spelled[site - starts] == letter]
    return starts.tolist()


def reference_from_variant(
    variant: str, changes: Reference, stated: Reference, first: int | None, where: str
) -> tuple[str, int]:
    """The wild type and its first position, from one full sequence and the changes that made it."""
    starts = fitting_starts(variant, stated | changes) if stated else [1]
    start = first if first is not None else starts[0] if len(starts) == 1 else 1
    if any(variant[i : i + 1] != new for i, new in _indexed(changes, start)):
        raise InputError(
            f"In {where}, the sequence {quoted([variant])} lacks the listed mutations."
        )
    letters = list(variant)
    for index, old in _indexed({s: stated[s] for s in changes.keys() & stated.keys()}, start):
        letters[index] = old
    return "".join(letters), start


def _indexed(letters: Reference, start: int) -> list[tuple[int, str]]:
    return [(s - start if isinstance(s, int) else -1, letter) for s, letter in letters.items()]
