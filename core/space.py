"""Sequence spaces: an alphabet at each site, and the names that the user gives the sites."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugewise.core.arrays import Codes, Ints, Mask
from gaugewise.core.errors import InputError, LimitError
from gaugewise.core.limits import count_text, require_memory
from gaugewise.core.threads import slices, thread_map

DNA = "ACGT"
RNA = "ACGU"
PROTEIN = "ACDEFGHIKLMNPQRSTVWY"
BINARY = "01"
STOP = "*"
GAP = "-"
ALPHABETS = {"dna": DNA, "rna": RNA, "protein": PROTEIN, "binary": BINARY}
SEPARATOR = "|"
"""Stands between the letters of a sequence when some letter has several characters."""
MAX_LETTERS = 1000
CONDITION = "condition"

type Position = int | str
type Sequences = Iterable[str] | Iterable[Sequence[str]]
type RowName = Callable[[int], str]


def row_number(index: int) -> str:
    return f"row {index + 1}"


def alphabet_letters(alphabet: str | Sequence[str]) -> tuple[str, ...]:
    """The letters of `dna`, `rna`, `protein` or `binary`, or of a string or list of letters."""
    if isinstance(alphabet, str):
        alphabet = ALPHABETS.get(alphabet.lower(), alphabet)
    letters = tuple(str(letter) for letter in alphabet)
    if not letters or "" in letters:
        raise InputError("An alphabet needs at least one letter, and no letter may be empty.")
    if len(letters) > MAX_LETTERS:
        raise LimitError(f"A site has {len(letters):,} letters; the limit is {MAX_LETTERS:,}.")
    if len(set(letters)) < len(letters):
        repeated = next(letter for letter in letters if letters.count(letter) > 1)
        raise InputError(
            f"The alphabet {alphabet!r} repeats the letter {repeated!r}. "
            f"Give {', '.join(ALPHABETS)} or distinct letters."
        )
    return letters


@dataclass(frozen=True, init=False, repr=False)
class Space:
    """All the sequences that take one letter from each site's alphabet.

    `Space.of("dna", 8)` has one alphabet throughout, and `Space(["AC", ["low", "high"]])` one
    per site. `positions` names the sites in every output; they are 1, 2, ... by default.
    Arrays with an axis over letters are padded to `width`, the size of the largest alphabet.
    """

    alphabets: tuple[tuple[str, ...], ...]
    positions: tuple[Position, ...]

    def __init__(
        self,
        alphabets: Iterable[str | Sequence[str]],
        positions: Iterable[Position] | None = None,
    ) -> None:
        letters = tuple(alphabet_letters(alphabet) for alphabet in alphabets)
        if not letters:
            raise InputError("A space needs at least one site.")
        given = range(1, len(letters) + 1) if positions is None else positions
        names = tuple(name if isinstance(name, str) else int(name) for name in given)
        if len(names) != len(letters) or len(set(map(str, names))) < len(names):
            raise InputError(f"A space of {len(letters)} sites needs as many distinct positions.")
        object.__setattr__(self, "alphabets", letters)
        object.__setattr__(self, "positions", names)

    @classmethod
    def of(cls, alphabet: str | Sequence[str], length: int, first_position: int = 1) -> Space:
        """The space with the same alphabet at each of `length` sites."""
        return cls([alphabet] * length, range(first_position, first_position + length))

    @property
    def length(self) -> int:
        return len(self.alphabets)

    @cached_property
    def sizes(self) -> Ints:
        """The number of letters at each site."""
        return np.array([len(alphabet) for alphabet in self.alphabets])

    @property
    def width(self) -> int:
        return int(self.sizes.max())

    @cached_property
    def mask(self) -> Mask:
        """Which entries of a (length, width) array are letters and not padding."""
        return np.arange(self.width) < self.sizes[:, None]

    @property
    def n_sequences(self) -> int:
        return math.prod(self.sizes.tolist())

    @cached_property
    def separator(self) -> str:
        single = all(len(letter) == 1 for alphabet in self.alphabets for letter in alphabet)
        return "" if single else SEPARATOR

    def site(self, position: Position) -> int:
        """The index of the site that the user calls `position`."""
        if str(position) not in self._sites:
            raise InputError(
                f"There is no position {position}: "
                f"they run from {self.positions[0]} to {self.positions[-1]}."
            )
        return self._sites[str(position)]

    def code(self, site: int, letter: str) -> int:
        """The index of `letter` in the alphabet of `site`, in either case if that is clear."""
        alphabet = self.alphabets[site]
        for spelling in (letter, letter.upper(), letter.lower()):
            if spelling in alphabet:
                return alphabet.index(spelling)
        raise InputError(
            f"The letter {letter!r} at position {self.positions[site]} is not in the alphabet "
            f"{self.separator.join(alphabet)}."
        )

    def encode(self, sequences: Sequences, row_name: RowName = row_number) -> Codes:
        """Sequences, as text or as lists of letters, turned into an (n, length) array of codes."""
        rows: list[Any] = [sequences] if isinstance(sequences, str) else list(sequences)
        if self.separator:
            rows = [row.split(SEPARATOR) if isinstance(row, str) else row for row in rows]
        try:
            lengths = np.fromiter(map(len, rows), np.int64, len(rows))
        except TypeError:
            at = next(i for i, row in enumerate(rows) if not hasattr(row, "__len__"))
            raise InputError(f"In {row_name(at)}, {rows[at]!r} is not a sequence.") from None
        if (ragged := np.flatnonzero(lengths != self.length)).size:
            at = int(ragged[0])
            raise InputError(
                f"The sequence in {row_name(at)}, {_shorten(rows[at])!r}, has length "
                f"{lengths[at]}, not {self.length}. Sequences must be aligned to one length."
            )
        codes = self._look_up(rows)
        if codes.size and codes.min() < 0:
            at, site = map(int, np.argwhere(codes < 0)[0])
            raise InputError(
                f"The sequence in {row_name(at)}, {_shorten(rows[at])!r}, has the letter "
                f"{str(rows[at][site])!r} at position {self.positions[site]}, which is not in the "
                f"alphabet {self.separator.join(self.alphabets[site])}."
            )
        return codes

    def look_up_bytes(self, chars: NDArray[np.uint8]) -> Codes:
        """Codes for ASCII sequences laid end to end, with -1 for a foreign letter."""
        tables = {
            alphabet: np.array([known.get(chr(c), -1) for c in range(128)] + [-1] * 128, np.int16)
            for alphabet, known in self._spellings.items()
        }
        grid = chars.reshape(-1, self.length)
        if len(tables) > 1:
            return np.stack([tables[a] for a in self.alphabets])[np.arange(self.length), grid]
        table, codes = tables[self.alphabets[0]], np.empty(grid.shape, np.int16)
        # Two letters a look-up, in blocks, since `take` widens its indices to eight bytes.
        pairs = table[np.arange(1 << 16, dtype=np.uint16).view(np.uint8)].view(np.uint32)
        even = len(chars) // 2 * 2
        source, target = chars[:even].view(np.uint16), codes.ravel()[:even].view(np.uint32)

        def look_up(part: slice) -> None:
            for block in slices(part.stop - part.start, 1 << 15):
                pairs.take(source[part][block], out=target[part][block], mode="clip")

        thread_map(look_up, slices(len(source), 1 << 21))
        codes.ravel()[even:] = table[chars[even:]]
        return codes

    def decode(self, codes: Codes) -> list[str]:
        """The text of each row of codes."""
        letters = np.array([[*a, *[""] * (self.width - len(a))] for a in self.alphabets])
        spelled = letters[np.arange(self.length), np.atleast_2d(codes)]
        if self.separator:
            return [SEPARATOR.join(row) for row in spelled]
        return np.ascontiguousarray(spelled).view(f"U{self.length}").ravel().tolist()

    def all_codes(self) -> Codes:
        """Every sequence of the space, with the first site varying slowest."""
        require_memory(
            4 * self.length * self.n_sequences,
            f"Listing all {count_text(self.n_sequences)} sequences",
            "Name the sequences that you need.",
        )
        grid = np.indices(self.sizes.tolist(), dtype=np.int16)
        return np.ascontiguousarray(grid.reshape(self.length, -1).T)

    def __repr__(self) -> str:
        distinct = set(self.alphabets)
        if len(distinct) == 1:
            names = {tuple(letters): name for name, letters in ALPHABETS.items()}
            letters = names.get(self.alphabets[0], self.separator.join(self.alphabets[0]))
        else:
            letters = f"{self.sizes.min()} to {self.width} letters a site"
        return f"Space({letters}, length {self.length}, {count_text(self.n_sequences)} sequences)"

    @cached_property
    def _sites(self) -> dict[str, int]:
        return {str(position): site for site, position in enumerate(self.positions)}

    @cached_property
    def _spellings(self) -> dict[tuple[str, ...], dict[str, int]]:
        return {
            alphabet: {
                spelling: code
                for respell in (str.lower, str.upper, str)  # The exact spelling wins.
                for code, spelling in enumerate(map(respell, alphabet))
            }
            for alphabet in set(self.alphabets)
        }

    def _look_up(self, rows: list[Any]) -> Codes:
        """Codes for rows of the right length, with -1 for a foreign letter."""
        if set(map(type, rows)) <= {str, np.str_} and (text := "".join(rows)).isascii():
            return self.look_up_bytes(np.frombuffer(text.encode(), np.uint8))
        codes = np.empty((len(rows), self.length), np.int16)
        for site, alphabet in enumerate(self.alphabets):
            known = self._spellings[alphabet]
            codes[:, site] = [known.get(str(row[site]), -1) for row in rows]
        return codes


def has_conditions(space: Space) -> bool:
    """Whether sequences have a last site for the condition. Plain factors all have names."""
    return space.positions[-1] == CONDITION and not isinstance(space.positions[0], str)


def without_condition(space: Space) -> Space:
    return Space(space.alphabets[:-1], space.positions[:-1])


def _shorten(sequence: Any) -> str:
    text = str(sequence) if isinstance(sequence, str) else SEPARATOR.join(map(str, sequence))
    return text if len(text) <= 40 else f"{text[:37]}..."
