"""What a user can say about a table when its own columns do not say enough."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gaugewise.core.errors import InputError
from gaugewise.core.files import PathLike

type Names = str | Sequence[str]
"""Several names, as a list or as text with commas between them."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `read_measurements`. On the command line `y_column` is `--y-column`."""

    alphabet: str | Sequence[str] | None = None
    """`dna`, `rna`, `protein`, `binary` or the letters."""
    wild_type: PathLike | None = None
    """The reference, as text or as the path of a FASTA file."""
    first_position: int | None = None
    """The number of the first letter of the sequences or the reference."""
    sequence_column: str | None = None
    """The column of sequences or of mutation lists."""
    factor_columns: Names = ()
    """One column for each categorical factor, in place of sequences."""
    y_column: str | None = None
    variance_column: str | None = None
    sd_column: str | None = None
    """Standard deviations or standard errors of y."""
    interval_columns: Names = ()
    """The lower and upper end of a 95% interval for y."""
    bin_columns: Names = ()
    """Reads in each sort-seq bin, lowest bin first."""
    count_columns: Names = ()
    """Reads before and after selection."""
    trial_columns: Names = ()
    """Successes and trials."""
    condition_column: str | None = None
    condition: str | None = None
    """Read the rows of this condition alone."""
    keep_conditions: bool = False
    """Read every row, and give its condition in `columns["condition"]`."""
    pool_conditions: bool = False
    """Read every row, and take the conditions for replicates."""
    drop: Names = ()
    """`stops`, `deletions` or both: leave out the rows that have one."""
    sheet: str | None = None
    decimal: str | None = None
    """`point` or `comma`, for numbers such as 1,234 that could be read either way."""

    def __post_init__(self) -> None:
        self._at_most_one("sequence_column", "factor_columns")
        self._at_most_one("variance_column", "sd_column", "interval_columns")
        self._at_most_one("condition", "keep_conditions", "pool_conditions")
        for name in ("interval_columns", "count_columns", "trial_columns"):
            if len(listed(getattr(self, name))) not in (0, 2):
                raise InputError(f"{_flag(name)} takes two names with a comma between them.")
        if len(listed(self.bin_columns)) == 1:
            raise InputError("--bin-columns takes two or more names with commas between them.")
        if not set(listed(self.drop)) <= {"stops", "deletions"}:
            raise InputError(f"--drop takes stops, deletions or both, not {self.drop!r}.")
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"--decimal takes point or comma, not {self.decimal!r}.")

    @property
    def named_columns(self) -> list[str]:
        """Every column that the options name."""
        given = {name: value for name, value in vars(self).items() if value}
        single = [value for name, value in given.items() if name.endswith("_column")]
        several = [listed(value) for name, value in given.items() if name.endswith("_columns")]
        return single + [name for names in several for name in names]

    def _at_most_one(self, *names: str) -> None:
        if len(given := [name for name in names if getattr(self, name)]) > 1:
            raise InputError(f"Give only one of {' and '.join(map(_flag, given))}.")


def listed(names: Names) -> list[str]:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return [str(name) for name in names]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
