"""Small contact problems, and dense algebra to check them by."""

import gemmi
import numpy as np

from gaugewise.core.contacts.alignment import Alignment
from gaugewise.core.contacts.mixture import ContactWeights, Mixture, PairStatistics
from gaugewise.core.space import Space


def random_alignment(letters, length, n_rows, gaps=0.1, seed=0):
    rng = np.random.default_rng(seed)
    space = Space.of(letters, length)
    codes = rng.integers(space.width, size=(n_rows, length))
    codes[:, 1] = np.where(rng.random(n_rows) < 0.5, codes[:, 0], codes[:, 1])
    codes[1:][rng.random((n_rows - 1, length)) < gaps] = space.width
    return Alignment(space, codes)


def unweighted(alignment):
    """With so few columns, most rows are repeats by chance and not by descent."""
    vars(alignment)["weights"] = np.ones(alignment.n_sequences)
    return alignment


def random_pairs(n_pairs, size, depth=30.0, seed=0):
    rng = np.random.default_rng(seed)
    modes = rng.normal(0, 0.2, (n_pairs, size))
    return PairStatistics(
        rng.uniform(0.5, 1.5, n_pairs) * depth,
        rng.dirichlet(np.full(size, 2.0), n_pairs),
        modes - modes.mean(axis=1, keepdims=True),
        np.full(n_pairs, 3.0),
    )


def random_mixture(size, seed=0):
    rng = np.random.default_rng(seed)
    means = rng.normal(0, 0.1, (3, size)) * np.array([[0], [1], [1]])
    precisions = np.array([[30], [14], [7]]) * rng.uniform(0.8, 1.2, (3, size))
    return Mixture(means, precisions, ContactWeights(np.array([[0, -1, -3.0], [0, 1, 2.0]])))


def dense_hessian(pairs, k):
    q = pairs.marginals[k].astype(float)
    return pairs.depths[k] * (np.diag(q) - np.outer(q, q)) + pairs.penalties[k] * np.eye(len(q))


def rows_of(alignment):
    letters = np.array([*alignment.space.alphabets[0], "-"])
    return ["".join(row) for row in letters[alignment.codes]]


def write_pdb(path, chains):
    """`chains` maps names to a sequence and its coordinates. C-alpha lies 1.5 A from C-beta."""
    lines = []
    for name, (sequence, points) in chains.items():
        for k, (letter, point) in enumerate(zip(sequence, points, strict=True), 101):
            residue = gemmi.expand_one_letter(letter, gemmi.ResidueKind.AA)
            atoms = {"CA": point} if letter == "G" else {"CA": point + 0.87, "CB": point}
            for atom, (x, y, z) in atoms.items():
                lines.append(
                    f"ATOM  {len(lines) + 1:5}  {atom:<3} {residue} {name}{k:4}    "
                    f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00  0.00           C"
                )
    path.write_text("\n".join([*lines, "END", ""]))
    return path
