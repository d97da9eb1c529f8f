"""Distances between the query's residues in a PDB or mmCIF file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike

CONTACT_DISTANCE = 8.0
"""Residues are in contact when their C-beta atoms are closer than this, in angstroms."""
MIN_IDENTITY = 0.8
MIN_MATCHED = 20


@dataclass(frozen=True, eq=False)
class Structure:
    """The chain that matches a query. Residues that it lacks have coordinates of NaN."""

    chain: str
    coordinates: Floats
    identity: float

    @property
    def n_matched(self) -> int:
        return int(np.isfinite(self.coordinates[:, 0]).sum())

    @property
    def distances(self) -> Floats:
        """One distance per pair, in the order of `Alignment.pairs`."""
        i, j = np.triu_indices(len(self.coordinates), 1)
        return np.linalg.norm(self.coordinates[i] - self.coordinates[j], axis=1)


def read_structure(path: PathLike, alignment: Alignment, chain: str | None = None) -> Structure:
    """C-beta atoms (C-alpha for glycine) of `chain`, or of the chain most like the query."""
    if not alignment.is_protein:
        raise InputError("Structures are matched to protein alignments only.")
    chains = _protein_chains(path)
    if not chains:
        raise InputError(f"{path} holds no protein chain. Give a PDB or mmCIF file.")
    if chain is not None and chain not in chains:
        raise InputError(f"{path} has no protein chain {chain!r}, only {', '.join(chains)}.")
    found = [_match(name, *chains[name], alignment) for name in ([chain] if chain else chains)]
    needed = min(MIN_MATCHED, 0.8 * alignment.length)
    usable = [s for s in found if s.identity >= MIN_IDENTITY and s.n_matched >= needed]
    best = max(usable or found, key=lambda s: s.identity * s.n_matched)
    if not usable:
        raise InputError(
            f"{path} does not match the query. Its closest chain, {best.chain}, aligns to "
            f"{best.n_matched} of {alignment.length} residues at {best.identity:.0%} identity; "
            f"{needed:.0f} residues at {MIN_IDENTITY:.0%} are needed."
        )
    return best


def _protein_chains(path: PathLike) -> dict[str, tuple[str, Floats]]:
    import gemmi

    Path(path).open("rb").close()  # Python's messages for a missing file are the clearer.
    try:
        structure = gemmi.read_structure(str(path), format=gemmi.CoorFormat.Detect)
        structure.remove_alternative_conformations()
    except (RuntimeError, ValueError, IndexError, OSError) as error:
        raise InputError(f"Cannot read {path} as PDB or mmCIF: {error}") from None
    chains = {}
    for chain in structure[0] if len(structure) else ():
        letters, points = "", []
        for residue in chain:
            kind = gemmi.find_tabulated_residue(residue.name)
            if kind is not None and kind.is_amino_acid() and residue.find_atom("CA", "*"):
                letters += kind.one_letter_code.upper().strip() or "X"
                points.append(_side_chain_start(residue))
        if letters:
            chains[chain.name] = (letters, np.array(points))
    return chains


def _side_chain_start(residue: Any) -> list[float]:
    return (residue.find_atom("CB", "*") or residue.find_atom("CA", "*")).pos.tolist()


def _match(name: str, letters: str, points: Floats, alignment: Alignment) -> Structure:
    from Bio.Align import PairwiseAligner

    # Free ends place a domain in a longer chain; cheap extensions step over unresolved loops.
    aligner = PairwiseAligner(
        match_score=2, mismatch_score=-1, open_gap_score=-5, extend_gap_score=-0.1, end_gap_score=0
    )
    query = alignment.query
    columns = aligner.align(query, letters)[0].indices
    ours, theirs = columns[:, (columns >= 0).all(axis=0)]
    coordinates = np.full((alignment.length, 3), np.nan)
    coordinates[ours] = points[theirs]
    same = sum(query[a] == letters[b] for a, b in zip(ours, theirs, strict=True))
    return Structure(name, coordinates, same / max(len(ours), 1))
