"""The tables that other tools write, and the names that columns go by."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gaugewise.core.readers.header import Known
from gaugewise.core.readers.table import Table, key

SEQUENCE_NAMES = (
    *("sequence", "sequences", "seq", "aa_seq", "aa_sequence", "protein_sequence", "peptide"),
    *("nt_seq", "nt_sequence", "dna_sequence", "rna_sequence", "mutated_sequence", "genotype"),
)
MUTATION_NAMES = (
    *("aa_substitutions", "mutant", "mutants", "mutation", "mutations", "substitutions"),
    *("aa_mutations", "hgvs_pro", "hgvs_nt", "hgvs", "variant", "variants"),
)
VARIANT_NAMES = (*SEQUENCE_NAMES, "x", *MUTATION_NAMES)
NUCLEOTIDE_NAMES = ("nt_seq", "nt_sequence", "dna_sequence", "rna_sequence", "hgvs_nt")
SITE_NAMES = ("position", "pos", "site")
OLD_LETTER_NAMES = ("wt_aa", "wild_type", "wt", "ref", "reference")
NEW_LETTER_NAMES = ("mut_aa", "mutant_aa", "mut", "mutant", "mutation", "alt", "amino_acid", "aa")
SCORE_NAMES = ("score", "fitness", "phenotype", "activity", "value", "measurement", "response")
VARIANCE_NAMES = ("var", "variance")
SD_NAMES = ("sd", "se", "sem", "std", "stdev", "stderr", "sigma", "standard_deviation", "std_error")
VAGUE_NAMES = ("error", "err", "uncertainty", "ci_low", "ci_high", "standard_error")
CONDITION_NAMES = (
    *("condition", "conditions", "treatment", "environment", "assay", "target", "dms_id"),
    *("antibody", "ligand", "drug", "concentration", "dose", "temperature", "medium"),
)
COUNT_NAMES = {
    ("input_count", "selected_count"): (
        ("input_count", "selected_count"),
        ("input_ct", "selected_ct"),
        ("pre_count", "post_count"),
        ("tot_ct", "ex_ct"),  # Separate sequencing runs, so not successes among trials.
    ),
    ("successes", "trials"): (("successes", "trials"),),
}
BIN_KEY = re.compile(r"(?:ct|bin)(\d{1,4})")


@dataclass(frozen=True)
class Format:
    name: str
    signature: tuple[str, ...]
    """Columns that such a table always has. Alternatives stand between bars."""
    variants: tuple[str, ...] = VARIANT_NAMES
    scores: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The names of y, best first, each with the names of its uncertainty."""
    blank_is_wild_type: bool = True
    guesses_uncertainty: bool = True


FORMATS = (
    Format(
        "MaveDB",
        ("hgvs_pro|hgvs_nt",),
        ("hgvs_pro", "hgvs_nt"),
        {"score": ()},
        blank_is_wild_type=False,
        guesses_uncertainty=False,  # Each author defines those columns in their own way.
    ),
    Format(
        "ProteinGym",
        ("DMS_score", "mutant|mutated_sequence"),
        ("mutant", "mutated_sequence"),
        {"DMS_score": ()},
    ),
    Format(
        "DiMSum",
        ("fitness|fitness_uncorr", "sigma|sigma_uncorr", "aa_seq|nt_seq|Pos|Pos1"),
        ("aa_seq", "nt_seq"),
        {"fitness": ("sigma",), "fitness_uncorr": ("sigma_uncorr",)},
    ),
    Format(
        "dms_variants",
        ("aa_substitutions", "func_score"),
        ("aa_substitutions",),
        {"func_score": ("func_score_var",)},
    ),
    Format(
        "Enrich2",
        ("score", "SE|slope|logratio", "|epsilon|slope|logratio"),
        scores={"score": ("SE",)},
        blank_is_wild_type=False,
    ),
    Format("MAVE-NN", ("x", "y|ct_0|ct_1"), scores={"y": ("dy",)}),
    Format("gpmap-tools", ("m", "var"), scores={"m": ("var",)}),
    Format("gpmap-tools", ("|seq", "y", "y_var"), scores={"y": ("y_var",)}),
)
PLAIN = Format("plain", (), scores={"y": ("y_var", "dy")})


def recognise_format(table: Table) -> Format:
    def has(alternatives: str) -> bool:
        return any(key(name) in table.keys for name in alternatives.split("|"))

    return next((form for form in FORMATS if all(map(has, form.signature))), PLAIN)


def known_names(named: Iterable[str]) -> Known:
    """A test for the names that mark a row as the header, among them those the user `named`."""
    names = [*named, *VARIANT_NAMES, *SITE_NAMES, *SCORE_NAMES, *VARIANCE_NAMES, *SD_NAMES]
    for form in (*FORMATS, PLAIN):
        names += [name for y, spreads in form.scores.items() for name in (y, *spreads)]
    names += [name for pairs in COUNT_NAMES.values() for pair in pairs for name in pair]
    keys = {key(str(name)) for name in names}
    return lambda name: name in keys or BIN_KEY.fullmatch(name) is not None
