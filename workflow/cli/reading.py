"""The options that say how to read a table, shared by every command that takes one."""

import click

from gaugewise.cli.options import Command, bundle

_FLAGS: dict[str, tuple[str, str]] = {
    "alphabet": ("A", "dna, rna, protein, binary, or the letters. Recognised by default."),
    "wild-type": ("SEQ", "The reference sequence, as text or a FASTA file."),
    "first-position": ("N", "The number of the first letter of the sequences or the reference."),
    "sequence-column": ("NAME", "The column of sequences or mutation lists."),
    "factor-columns": ("A,B,...", "Categorical columns, for data that are not sequences."),
    "y-column": ("NAME", "The column of scores."),
    "variance-column": ("NAME", "The column of variances of y."),
    "sd-column": ("NAME", "The column of standard deviations or standard errors of y."),
    "interval-columns": ("LOW,HIGH", "The ends of a 95% interval for y."),
    "bin-columns": ("A,B,...", "Reads in each sort-seq bin, lowest bin first."),
    "count-columns": ("INPUT,SELECTED", "Reads before and after selection."),
    "trial-columns": ("SUCCESSES,TRIALS", "Successes and trials."),
    "condition-column": ("NAME", "The column that tells conditions apart."),
    "condition": ("NAME", "Read the rows of this condition alone."),
    "pool-conditions": ("", "Take the rows of all conditions for replicates."),
    "drop": ("stops,deletions", "Leave out the rows with a stop, a deletion, or either."),
    "sheet": ("NAME", "The sheet of a workbook."),
    "decimal": ("point|comma", "The decimal mark, where a number such as 1,234 leaves it open."),
}


def _option(flag: str, metavar: str, text: str) -> Command:
    kind = {"N": click.INT, "": click.BOOL}.get(metavar, click.STRING)
    return click.option(
        f"--{flag}", metavar=metavar, type=kind, is_flag=not metavar, default=None, help=text
    )


reading_options = bundle("reading", *(_option(flag, *about) for flag, about in _FLAGS.items()))
