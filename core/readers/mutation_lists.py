"""A column of mutation lists. Each distinct mutation is parsed once; the rest is array work."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from gaugewise.core.arrays import Codes, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.limits import require_memory
from gaugewise.core.readers.notation import Mutation, parse_mutation
from gaugewise.core.readers.reference import Reference
from gaugewise.core.readers.repeats import site_weights
from gaugewise.core.readers.table import Cells, Table, lengths, occurs, quoted
from gaugewise.core.space import MAX_LETTERS, Position, Space
from gaugewise.core.threads import slices, thread_map

_SEPARATORS = " :;,/|\t\n"
_SAMPLE = 200
_LETTER_BITS = MAX_LETTERS.bit_length()
_LETTER_MASK = (1 << _LETTER_BITS) - 1


@dataclass(frozen=True, eq=False)
class Changes:
    """The letters that mutations put into the flattened (rows, length) array of codes."""

    n_rows: int
    rows: Ints
    cells: Ints
    letters: Codes

    def applied(self, wild_types: Codes, which: Ints | None = None) -> Codes:
        """The changes made to one wild type, or in each row to the one that `which` picks."""
        require_room_for_codes(self.n_rows, wild_types.shape[-1])
        codes = np.empty((self.n_rows, wild_types.shape[-1]), np.int16)

        def fill(part: slice) -> None:
            codes[part] = wild_types if which is None else wild_types[which[part]]

        thread_map(fill, slices(self.n_rows, (1 << 23) // max(1, codes.shape[1])))
        codes.ravel()[self.cells] = self.letters
        return codes

    def hashes(self, wild_type: Codes) -> Ints:
        """`row_hashes` of each row less that of the wild type, from the changes alone."""
        sites = self.cells - self.rows * len(wild_type)
        steps = site_weights(len(wild_type)).take(sites)
        steps *= self.letters - wild_type.take(sites)
        hashes = np.zeros(self.n_rows, np.int64)
        np.add.at(hashes, self.rows, steps)
        return hashes


@dataclass(frozen=True, eq=False)
class MutationLists:
    """Entry `i` says that row `rows[i]` of the table lists `mutations[entries[i]]`."""

    table: Table
    tokens: list[str]
    mutations: list[Mutation]
    rows: Ints
    entries: Ints

    @classmethod
    def parse(cls, table: Table, text: Cells, nucleic: bool) -> MutationLists:
        """`nucleic` picks the level where both are given, as in `c.4A>G (p.Lys2Glu)`."""
        lists = _split(text)
        encoded = lists.flatten().dictionary_encode()
        rows = pc.list_parent_indices(lists).to_numpy()
        parsed = cls(table, encoded.dictionary.to_pylist(), [], rows, encoded.indices.to_numpy())
        for index, token in enumerate(parsed.tokens):
            if (mutation := parse_mutation(token)) is None:
                raise InputError(
                    f"{parsed.culprit(index)} cannot be read. Write mutations as A24G, "
                    "p.Ala24Gly or c.70A>G, and the wild type as WT."
                )
            parsed.mutations.append(mutation)
        if len(targets := {m.accession for m in parsed.mutations} - {""}) > 1:
            raise InputError(f"The mutations have several references: {quoted(sorted(targets))}.")
        return parsed._at_one_level("nucleotide" if nucleic else "protein")

    @cached_property
    def level(self) -> str:
        return max((m.level for m in self.mutations if m.changes), default="")

    def rows_with(self, test: Callable[[Mutation], object]) -> Mask:
        rows = np.zeros(len(self.table), bool)
        if (passes := np.array([bool(test(m)) for m in self.mutations], bool)).any():
            rows[self.rows[passes[self.entries]]] = True
        return rows

    def without(self, rows: Mask, reason: str) -> MutationLists:
        if not rows.any():
            return self
        kept = self.within(~rows)
        renumbered = np.cumsum(~rows) - 1
        return replace(kept, table=self.table.without(rows, reason), rows=renumbered[kept.rows])

    def culprit(self, index: int) -> str:
        """The start of a message about one of `mutations`."""
        row = int(self.rows[(self.entries == index).argmax()])
        return f"The mutation {quoted([self.tokens[index]])} in {self.table.row_name(row)}"

    def culprit_at(self, position: Position) -> str:
        """The same for the first mutation that states, or else changes, the letter there."""
        stating = [i for i, m in enumerate(self.mutations) if position in dict(m.stated)]
        changing = [i for i, m in enumerate(self.mutations) if position in dict(m.changes)]
        return self.culprit((stating or changing)[0])

    def stated(self) -> Reference:
        """The reference letters that the mutations state, on which they must agree."""
        letters: Reference = {}
        for index, mutation in enumerate(self.mutations):
            for position, letter in mutation.stated:
                if letters.setdefault(position, letter) != letter:
                    other = self.culprit_at(position).removeprefix("The")
                    raise InputError(
                        f"{self.culprit(index)} has {letter} at position {position} of the wild "
                        f"type, but the{other} has {letters[position]}."
                    )
        return letters

    def changes_in(self, row: int) -> Reference:
        entries = self.entries[self.rows == row]
        return dict(change for entry in entries for change in self.mutations[entry].changes)

    def making(self, letter: str) -> Mask:
        return self.rows_with(lambda m: any(new == letter for _, new in m.changes))

    def blocked_by(self, obstacle: str) -> Mask:
        return self.rows_with(lambda m: m.obstacle == obstacle)

    def within(self, rows: Mask) -> MutationLists:
        """The entries of these rows alone, in the same table."""
        return self._with_entries(rows[self.rows])

    def changes(self, space: Space) -> Changes:
        placed = []
        for index, mutation in enumerate(self.mutations):
            try:
                for position, letter in mutation.changes:
                    site = space.site(position)
                    placed.append(site << _LETTER_BITS | space.code(site, letter))
            except InputError as error:
                raise InputError(f"{self.culprit(index)} does not fit. {error}") from None
        sizes = np.array([len(mutation.changes) for mutation in self.mutations], int)
        rows, which = self.rows, self.entries
        if (sizes != 1).any():
            per_entry = sizes[which]
            rows = np.repeat(rows, per_entry)
            which = np.repeat(np.cumsum(sizes)[which] - np.cumsum(per_entry), per_entry)
            which += np.arange(len(which))
        keys = rows * (space.length << _LETTER_BITS)
        keys += np.array(placed, np.int64).take(which)
        keys.sort()
        cells = keys >> _LETTER_BITS
        if (again := np.flatnonzero(cells[1:] == cells[:-1])).size:
            if (clash := again[keys[again] != keys[again + 1]]).size:
                row, site = divmod(int(cells[clash[0]]), space.length)
                raise InputError(
                    f"The mutations in {self.table.row_name(row)} give position "
                    f"{space.positions[site]} two different letters."
                )
            rows, cells, keys = (np.delete(values, again) for values in (rows, cells, keys))
        return Changes(len(self.table), rows, cells, keys.astype(np.int16) & _LETTER_MASK)

    def _at_one_level(self, wanted: str) -> MutationLists:
        if len({m.level for m in self.mutations if m.changes} - {""}) < 2:
            return self
        lacking = self.rows_with(lambda m: m.changes) & ~self.rows_with(lambda m: m.level == wanted)
        if lacking.any():
            raise InputError(
                f"The table mixes protein and nucleotide mutations, and "
                f"{self.table.row_name(int(lacking.argmax()))} has none at the {wanted} level."
            )
        self.table.notes.append(f"Mutations are given at two levels. Read the {wanted} level.")
        chosen = np.array([m.level in ("", wanted) for m in self.mutations])
        return self._with_entries(chosen[self.entries])

    def _with_entries(self, keep: Mask) -> MutationLists:
        entries = self.entries[keep]
        used = np.bincount(entries, minlength=len(self.tokens)) > 0
        return replace(
            self,
            tokens=[self.tokens[index] for index in np.flatnonzero(used)],
            mutations=[self.mutations[index] for index in np.flatnonzero(used)],
            rows=self.rows[keep],
            entries=(np.cumsum(used) - 1)[entries],
        )


def holds_mutations(text: Cells, is_expected: bool = False) -> bool | None:
    """Whether most cells are mutation lists. None if they say no more than `WT`.

    Where mutations are expected one is enough, and `24G` counts, which could be a sequence.
    """
    filled = np.flatnonzero(lengths(text))
    sample = text.take(filled[:: len(filled) // _SAMPLE + 1])
    firsts = (next(filter(None, tokens), "") for tokens in _split(sample).to_pylist())
    votes = [
        mutation is not None
        and bool(is_expected or mutation.stated or mutation.level or not mutation.changes)
        for mutation in map(parse_mutation, firsts)
        if mutation != Mutation()
    ]
    if not votes:
        distinct = text.unique()
        return holds_mutations(distinct, is_expected) if len(distinct) < len(text) else None
    return any(votes) if is_expected else 2 * sum(votes) > len(votes)


def require_room_for_codes(n_rows: int, length: int) -> None:
    require_memory(
        3 * n_rows * length,
        f"Holding {n_rows:,} sequences of length {length:,}",
        "Use fewer rows, or only the part of the wild type that varies.",
    )


def _split(text: Cells) -> Cells:
    first, *others = [mark for mark in _SEPARATORS if occurs(text, mark)] or [" "]
    for mark in others:
        text = pc.replace_substring(text, mark, first)
    return pc.split_pattern(text, first)
