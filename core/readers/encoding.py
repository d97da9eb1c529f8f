"""From the variants of a table to a space and codes, with the rules for stops and indels."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow.compute as pc

from gaugewise.core.arrays import Codes, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.measurements import encode_sequences
from gaugewise.core.readers.factors import encode_factors, factor_space
from gaugewise.core.readers.formats import Format
from gaugewise.core.readers.mutations import MutationLists, require_room_for_codes
from gaugewise.core.readers.notation import site_order
from gaugewise.core.readers.numbers import refuse
from gaugewise.core.readers.options import Options, listed
from gaugewise.core.readers.reference import (
    Reference,
    is_nucleic,
    number_reference,
    reference_from_variant,
    translated,
)
from gaugewise.core.readers.table import (
    Cells,
    Table,
    as_list,
    as_mask,
    counted,
    is_among,
    is_blank,
)
from gaugewise.core.readers.variants import Variants
from gaugewise.core.recognition import GAP, check_length, recognise_letters
from gaugewise.core.space import ALPHABETS, PROTEIN, SEPARATOR, STOP, Space, alphabet_letters

OBSTACLES = {
    "indel": "an insertion, a frameshift or a deletion of several sites",
    "unknown": "an unknown letter",
}
_SPECIAL = {STOP: ("stops", "a stop"), GAP: ("deletions", "a deletion")}
_TRUE = ["true", "t", "1"]


@dataclass(frozen=True, eq=False)
class Encoded:
    table: Table
    """The rows that were kept."""
    space: Space
    codes: Codes
    wild_type: str | None


def from_factors(table: Table, variants: Variants, wild_type: str | None) -> Encoded:
    space = factor_space(table, variants.columns)
    if wild_type is not None:
        names = wild_type.split(SEPARATOR) if SEPARATOR in wild_type else listed(wild_type)
        if len(names) > 1:
            wild_type = space.separator.join(name.strip() for name in names)
    return Encoded(table, space, encode_factors(table, variants.columns, space), wild_type)


def from_sequences(
    table: Table, variants: Variants, form: Format, options: Options, wild_type: str | None
) -> Encoded:
    if form.name == "DiMSum" and (indel := table.find("indel")) is not None:
        table = table.without(is_among(table.text(indel), _TRUE), "with an insertion or deletion")
        require_rows(table)
    text = variants.text(table)
    if (blank := is_blank(text)).any():
        refuse(table, variants.columns[0], blank, "but every row needs a sequence.")
    if (trimmed := without_final_stop(text)) is not text:
        table.notes.append("Removed the stop that ends every sequence.")
    text = trimmed
    extras = ""
    for letter in _SPECIAL:
        rows = as_mask(pc.match_substring(text, letter))
        if reason := _rule(table, rows, letter, options):
            table, text = table.without(rows, reason), text.filter(~rows)
            require_rows(table)
        elif rows.any() and letter == STOP:
            extras = STOP
    require_room_for_codes(len(text), len(text[0].as_py()))
    is_protein = isinstance(options.alphabet, str) and options.alphabet.lower() == "protein"
    alphabet = PROTEIN + extras if is_protein else options.alphabet
    space, codes = encode_sequences(as_list(text), alphabet, None, table.row_name)
    if (first := options.first_position) is not None:
        space = Space(space.alphabets, range(first, first + space.length))

    if wild_type is None and form.name == "DiMSum" and (marks := table.find("WT")) is not None:
        marked = text.filter(is_among(table.text(marks), _TRUE)).unique()
        if len(marked) == 1:
            table.notes.append(f"The wild type is the row marked in {table.names[marks]!r}.")
            wild_type = marked[0].as_py()
    if wild_type is not None and len(wild_type) == space.length + 1:
        wild_type = wild_type.removesuffix(STOP)
    return Encoded(table, space, codes, wild_type)


def from_mutations(
    table: Table,
    variants: Variants,
    form: Format,
    options: Options,
    wild_type: str | None,
    nucleic: bool,
) -> Encoded:
    table = table.without(variants.unnamed(table, form), "that name no variant")
    require_rows(table)
    every = lists = MutationLists.parse(table, variants.text(table), nucleic)
    for obstacle, reason in OBSTACLES.items():
        rows = lists.rows_with(lambda m, obstacle=obstacle: m.obstacle == obstacle)  # type: ignore[misc]
        lists = lists.without(rows, f"with {reason}")
    for letter in _SPECIAL:
        rows = lists.rows_with(lambda m, letter=letter: letter in dict(m.changes).values())  # type: ignore[misc]
        if reason := _rule(lists.table, rows, letter, options):
            lists = lists.without(rows, reason)
    table = lists.table
    require_rows(table)

    full = table.find("mutated_sequence") if form.name == "ProteinGym" else None
    reference = _reference(lists, every, wild_type, options, full)
    space = Space([_alphabet(lists, reference, options)] * len(reference), reference)
    wild_type = "".join(reference.values())
    wild_codes = space.encode([list(reference.values())], lambda _: "the wild type")[0]
    codes = lists.encode(space, wild_codes)
    if full is not None and len(table.text(full)[0].as_py()) == space.length:
        written = space.encode(as_list(table.text(full)), table.row_name)
        if (differs := (written != codes).any(axis=1)).any():
            refuse(table, full, differs, "which is not the wild type with that row's mutations.")
    changed = lists.rows_with(lambda m: any(reference[site] != new for site, new in m.changes))
    if not changed.all():
        table.notes.append(
            f"Read {counted((~changed).sum())} with no change, or only a synonymous one, "
            "as the wild type."
        )
    return Encoded(table, space, codes, wild_type)


def without_final_stop(text: Cells) -> Cells:
    """A stop that ends every sequence is punctuation, not a site."""
    return (
        pc.utf8_slice_codeunits(text, 0, -1) if pc.all(pc.ends_with(text, STOP)).as_py() else text
    )


def require_rows(table: Table, least: int = 1) -> None:
    if len(table) < least:
        reasons = " ".join(note for note in table.notes if note.startswith("Left out"))
        raise InputError(f"The table is too small: it has {counted(len(table))} to use. {reasons}")


def _rule(table: Table, rows: Mask, letter: str, options: Options) -> str | None:
    """Why to leave out the rows that have a stop or a gap, or None if it stays as a letter."""
    name, noun = _SPECIAL[letter]
    if name in listed(options.drop):
        return f"with {noun}"
    if rows.any():
        table.notes.append(
            f"Kept {counted(rows.sum())} with {noun}, as the letter {letter}. "
            f"--drop {name} leaves such rows out."
        )
    return None


def _reference(
    lists: MutationLists,
    every: MutationLists,
    wild_type: str | None,
    options: Options,
    full: int | None,
) -> Reference:
    """The wild type under the user's numbering. Rows that were left out are checked too."""
    table, stated, first = lists.table, every.stated(), options.first_position
    if wild_type is None and full is not None and (variant := table.text(full)[0].as_py()):
        wild_type, first = reference_from_variant(
            variant.upper(), lists.changes_in(0), stated, first, table.row_name(0)
        )
        table.notes.append(f"Rebuilt the wild type from {table.names[full]!r}.")
    if wild_type is not None:
        wild_type = wild_type.upper()
        if is_nucleic(wild_type) and not is_nucleic("".join(stated.values()).replace(STOP, "")):
            wild_type = translated(wild_type)
            table.notes.append("Translated the wild type, since the mutations are in a protein.")
        return number_reference(wild_type, 1 if first is None else first, stated, every.culprit_at)

    sites = {site for mutation in lists.mutations for site, _ in mutation.stated + mutation.changes}
    if unknown := sorted(sites - stated.keys(), key=site_order):
        raise InputError(
            f"{lists.culprit_at(unknown[0])} changes position {unknown[0]}, and no row says which "
            "letter it replaces. Give the reference with --wild-type."
        )
    if not sites:
        raise InputError("No row has a mutation, so there are no sites to model.")
    check_length(len(sites))
    table.notes.append(
        f"Rebuilt the wild type from the mutations, at the {counted(len(sites), 'position')} "
        "that they name. --wild-type adds the others."
    )
    return {site: stated[site] for site in sorted(sites, key=site_order)}


def _alphabet(lists: MutationLists, reference: Reference, options: Options) -> tuple[str, ...]:
    letters = [*reference.values(), *(new for m in lists.mutations for _, new in m.changes)]
    if options.alphabet is None:
        base = PROTEIN if lists.level == "protein" else recognise_letters(["".join(letters)])
    else:
        base = options.alphabet
        if not (isinstance(base, str) and base.lower() in ALPHABETS):
            return alphabet_letters(base)
    return tuple(dict.fromkeys([*alphabet_letters(base), *sorted(_SPECIAL.keys() & letters)]))
