"""From mutation lists to a space and codes, with the rules for indels and synonymous rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gaugewise.core.arrays import Codes, Ints
from gaugewise.core.errors import InputError
from gaugewise.core.readers.conditions import condition_labels
from gaugewise.core.readers.encoding import (
    SPECIAL,
    Encoded,
    encode_column,
    reason_to_drop,
    require_rows,
)
from gaugewise.core.readers.formats import Format
from gaugewise.core.readers.mutation_lists import MutationLists
from gaugewise.core.readers.notation import site_order
from gaugewise.core.readers.numbers import refuse
from gaugewise.core.readers.options import Options
from gaugewise.core.readers.reference import (
    Reference,
    is_nucleic,
    number_reference,
    reference_from_variant,
    translated,
)
from gaugewise.core.readers.table import Table, counted, quoted
from gaugewise.core.readers.variants import Variants
from gaugewise.core.recognition import check_length, recognise_letters
from gaugewise.core.space import ALPHABETS, PROTEIN, STOP, Space, alphabet_letters

OBSTACLES = {
    "indel": "an insertion, a frameshift or a deletion of several sites",
    "unknown": "an unknown letter",
}


def from_mutations(
    table: Table,
    variants: Variants,
    form: Format,
    options: Options,
    wild_type: str | None,
    nucleic: bool,
    conditions: list[int],
) -> Encoded:
    """Each condition in the columns `conditions` may have its own wild type, as homologues do."""
    table = table.without(variants.unnamed(table, form), "with no variant named")
    require_rows(table)
    lists = MutationLists.parse(table, variants.text(table), nucleic)
    groups = _by_condition(lists, conditions)  # Before rows are left out, so that all are checked.
    for obstacle, reason in OBSTACLES.items():
        lists = lists.without(lists.blocked_by(obstacle), f"with {reason}")
    for letter in SPECIAL:
        rows = lists.making(letter)
        if why := reason_to_drop(lists.table, rows, letter, options):
            lists = lists.without(rows, why)
    table = lists.table
    require_rows(table)

    own = {label: group.stated() for label, group in groups.items()}
    stated = dict(item for letters in reversed(own.values()) for item in letters.items())
    alike = all(letters.items() <= stated.items() for letters in own.values())
    checked = list(groups.values())[: None if alike else 1]
    full = table.find("mutated_sequence") if form.name == "ProteinGym" else None
    reference = _reference(lists, checked, stated, wild_type, options, full)
    others = [*reference.values(), *(old for letters in own.values() for old in letters.values())]
    is_protein = lists.level == "protein" or table.keys[variants.columns[0]].startswith("aa")
    space = Space([_alphabet(lists, others, options, is_protein)] * len(reference), reference)
    wild_type = "".join(reference.values())
    wild_codes = space.encode([list(wild_type)], lambda _: "the wild type")[0]
    changes = lists.changes(space)
    if not alike:
        backgrounds = _backgrounds(table, conditions, own, reference)
        codes = changes.applied(*background_codes(backgrounds, space, wild_codes))
        return Encoded(table, space, codes, wild_type, backgrounds=backgrounds)

    codes, hashes = changes.applied(wild_codes), changes.hashes(wild_codes)
    if full is not None and len(table.text(full)[0].as_py()) == space.length:
        _, written = encode_column(table, table.text(full), space)
        written -= codes
        if (differs := written.any(axis=1)).any():
            refuse(table, full, differs, "which is not the wild type with that row's mutations.")
    if unchanged := np.count_nonzero(hashes == 0):
        table.notes.append(
            f"Read {counted(unchanged)} with no change, or only a synonymous one, as the wild type."
        )
    return Encoded(table, space, codes, wild_type, hashes)


def background_codes(
    backgrounds: NDArray[np.str_], space: Space, wild_type: Codes
) -> tuple[Codes, Ints]:
    """The codes of each distinct background, and which of them each row has."""
    distinct, which = np.unique(backgrounds, return_inverse=True)
    codes = np.tile(wild_type, (len(distinct), 1))
    for row, background in zip(codes, distinct, strict=True):
        for position, letter in (change.split("=") for change in background.split()):
            site = space.site(position)
            row[site] = space.code(site, letter)
    return codes, which


def _by_condition(lists: MutationLists, conditions: list[int]) -> dict[str, MutationLists]:
    if not conditions:
        return {"": lists}
    labels = condition_labels(lists.table, conditions)
    return {label: lists.within(labels == label) for label in dict.fromkeys(labels.tolist())}


def _backgrounds(
    table: Table, conditions: list[int], own: dict[str, Reference], reference: Reference
) -> NDArray[np.str_]:
    """For each row, the letters at which its condition departs from `reference`, as `954=H`."""
    differences = {
        label: [f"{p}={letters[p]}" for p, old in reference.items() if letters.get(p, old) != old]
        for label, letters in own.items()
    }
    for label, changes in differences.items():
        if changes:
            table.notes.append(f"The wild type of {label!r} differs, with {quoted(changes)}.")
    labels, which = np.unique(condition_labels(table, conditions), return_inverse=True)
    return np.array([" ".join(differences[label]) for label in labels])[which]


def _reference(
    lists: MutationLists,
    checked: list[MutationLists],
    stated: Reference,
    wild_type: str | None,
    options: Options,
    full: int | None,
) -> Reference:
    """The wild type under the user's numbering."""
    table, first = lists.table, options.first_position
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
        for group in checked:
            reference = number_reference(
                wild_type, 1 if first is None else first, group.stated(), group.culprit_at
            )
        return reference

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


def _alphabet(
    lists: MutationLists, others: list[str], options: Options, is_protein: bool
) -> tuple[str, ...]:
    letters = [*others, *(new for m in lists.mutations for _, new in m.changes)]
    base: str | Sequence[str]
    if options.alphabet is None:
        base = PROTEIN if is_protein else recognise_letters(["".join(letters)])
    else:
        base = options.alphabet
        if not (isinstance(base, str) and base.lower() in ALPHABETS):
            return alphabet_letters(base)
    return tuple(dict.fromkeys([*alphabet_letters(base), *sorted(SPECIAL.keys() & letters)]))
