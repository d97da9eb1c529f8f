"""Where learned letter similarities start from."""

from functools import lru_cache

import numpy as np

from gaugewise.core.arrays import Floats, Ints
from gaugewise.core.space import PROTEIN, STOP, Space

# In the order of PROTEIN. Kyte-Doolittle hydropathy, and volume in cubic angstroms.
_HYDROPATHY = (
    "1.8 2.5 -3.5 -3.5 2.8 -0.4 -3.2 4.5 -3.9 3.8 1.9 -3.5 -1.6 -3.5 -4.5 -0.8 -0.7 4.2 -0.9 -1.3"
)
_VOLUME = "89 109 111 138 190 60 153 167 169 167 163 114 113 144 173 89 116 140 228 194"
_CLASSES = (
    {"D": -1, "E": -1, "K": 1, "R": 1, "H": 0.3},  # charge
    {"F": 1, "W": 1, "Y": 1, "H": 0.6},  # aromatic
    {"I": 1, "V": 1, "T": 1},  # branched at the beta carbon
    {"P": 1, "G": 0.3},  # breaks secondary structure
)
_OTHER_DIMENSIONS = 4


@lru_cache(maxsize=8)
def letter_properties(space: Space) -> tuple[Floats, Ints]:
    """Starting properties of each distinct letter, and the row of each (site, code) among them.

    Amino acids start from their chemistry. Other letters start from fixed, spread-out points.
    """
    letters = sorted({letter for alphabet in space.alphabets for letter in alphabet})
    if set(PROTEIN) <= set(letters):
        scales = [np.array(text.split(), float) for text in (_HYDROPATHY, _VOLUME)]
        chemistry = np.array([*scales, *([c.get(a, 0) for a in PROTEIN] for c in _CLASSES)]).T
        chemistry = (chemistry - chemistry.mean(axis=0)) / chemistry.std(axis=0)
        known = dict(zip(PROTEIN, chemistry, strict=True))
        known[STOP] = np.full(chemistry.shape[1], 4.0)  # Like no amino acid.
        properties = np.array([known.get(a, np.zeros(chemistry.shape[1])) for a in letters])
    else:
        dimensions = max(1, min(len(letters) - 1, _OTHER_DIMENSIONS))
        properties = 0.5 * np.random.default_rng(0).standard_normal((len(letters), dimensions))
    row = {letter: index for index, letter in enumerate(letters)}
    which = [[row[a] for a in site] + [0] * (space.width - len(site)) for site in space.alphabets]
    return properties, np.array(which)
