"""The measured values: y, its variance, and the counts that may stand in for it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gaugewise.core.arrays import Floats
from gaugewise.core.errors import InputError
from gaugewise.core.measurements import MAX_MAGNITUDE, PSEUDOCOUNT
from gaugewise.core.readers import formats
from gaugewise.core.readers.formats import Format
from gaugewise.core.readers.numbers import floats, refuse, with_numbers
from gaugewise.core.readers.options import Options, listed
from gaugewise.core.readers.table import Table, counted, key, quoted

_INTERVAL_WIDTH = 2 * 1.959964  # Standard deviations in a 95% interval.
_SPREAD_NAMES = (*formats.VARIANCE_NAMES, *formats.SD_NAMES)


@dataclass(frozen=True)
class Scores:
    """Which columns of a table hold the measured values."""

    y: int | None
    spread: tuple[int, ...]
    """One column of variances or standard deviations, or the two ends of an interval."""
    spread_kind: str
    counts: dict[str, int]

    @classmethod
    def find(cls, table: Table, form: Format, options: Options, needs_y: bool = True) -> Scores:
        counts = _find_counts(table, options)
        if options.y_column is not None:
            y: int | None = table.require(options.y_column)
        else:
            y = _find_y(table, form, needs_y)
        return cls(y, *_find_spread(table, form, options, y, bool(counts)), counts)

    @property
    def columns(self) -> list[int]:
        return [*([] if self.y is None else [self.y]), *self.spread, *self.counts.values()]

    def parse(self, table: Table, decimal: str | None) -> Table:
        values = [column for column in self.columns if column not in self.counts.values()]
        return with_numbers(table, values, list(self.counts.values()), decimal)

    def scored_rows(self, table: Table) -> Table:
        """The rows that have a y, or the counts to make one."""
        if self.y is not None:
            y = floats(table, self.y)
            if (endless := np.abs(y) >= MAX_MAGNITUDE).any():
                refuse(table, self.y, endless, f"not a finite number below {MAX_MAGNITUDE:g}.")
            return table.without(np.isnan(y), f"with no value for {table.names[self.y]!r}")
        for column in self._scoring_counts:
            _refuse_negative(table, column, "count")
        table = table.without(np.isnan(self._total(table)), "with a missing count")
        return table.without(self._total(table) == 0, "with no reads")

    def values(self, table: Table) -> Floats:
        if self.y is not None:
            table.notes.append(f"y is the column {table.names[self.y]!r}.")
            return floats(table, self.y).copy()
        columns = self._scoring_counts
        names = [table.names[column] for column in columns]
        if "bin_0" in self.counts:
            numbers = [_bin_number(table.keys[column]) for column in columns]
            if None in numbers or numbers != sorted(numbers, key=lambda n: n or 0):
                numbers = list(range(len(columns)))
            table.notes.append(
                f"y is a mean-bin score: the mean bin of each row's reads, from {numbers[0]} for "
                f"{names[0]!r} to {numbers[-1]} for {names[-1]!r}."
            )
            reads = np.column_stack([floats(table, column) for column in columns])
            return reads @ np.array(numbers, float) / self._total(table)
        table.notes.append(
            f"y is a log ratio of counts: ln(({names[1]} + {PSEUDOCOUNT}) / "
            f"({names[0]} + {PSEUDOCOUNT}))."
        )
        before, after = (floats(table, column) + PSEUDOCOUNT for column in columns)
        return np.log(after / before)

    def variances(self, table: Table, fallback: float | None = None) -> Floats | None:
        """Reported variances. A row without one gets `fallback`, or else the largest."""
        if not self.spread:
            return None
        names = quoted(table.names[column] for column in self.spread)
        spread = floats(table, self.spread[-1])
        if self.spread_kind == "95% interval":
            spread = (spread - floats(table, self.spread[0])) / _INTERVAL_WIDTH
            if (bad := (spread < 0) | (spread >= MAX_MAGNITUDE**0.5)).any():
                refuse(table, self.spread[1], bad, "below its lower end or endlessly above it.")
        else:
            _refuse_negative(table, self.spread[0], self.spread_kind)
        missing = np.isnan(spread)
        if missing.all():
            table.notes.append(f"There are no values in {names}, so no variances are used.")
            return None
        variances = spread.copy() if self.spread_kind == "variance" else spread**2
        table.notes.append(f"The variance of y comes from {names}, read as a {self.spread_kind}.")
        if missing.any():
            variances[missing] = np.nanmax(variances) if fallback is None else fallback
            table.notes.append(f"Gave the largest variance to {counted(missing.sum())} with none.")
        return variances

    def count_columns(self, table: Table) -> dict[str, Floats]:
        if self.counts:
            names = quoted(table.names[column] for column in self.counts.values())
            table.notes.append(f"Counts for the count models are in {names}.")
        return {name: floats(table, column).copy() for name, column in self.counts.items()}

    @property
    def _scoring_counts(self) -> list[int]:
        """The bins, or else the denominator and numerator of a ratio."""
        if "bin_0" in self.counts:
            return [column for name, column in self.counts.items() if name.startswith("bin_")]
        if "input_count" in self.counts:
            return [self.counts["input_count"], self.counts["selected_count"]]
        return [self.counts["trials"], self.counts["successes"]]

    def _total(self, table: Table) -> Floats:
        return np.sum([floats(table, column) for column in self._scoring_counts], axis=0)


def _find_y(table: Table, form: Format, needs_y: bool) -> int | None:
    if (y := table.find(*form.scores, "y")) is not None:
        return y
    names = [*formats.SCORE_NAMES, "DMS_score", "func_score"]
    found = [column for name in names if (column := table.find(name)) is not None]
    if len(found) > 1 and needs_y:
        choices = quoted(table.names[column] for column in found)
        raise InputError(f"Each of {choices} could be y. Name one with --y-column.")
    return found[0] if found else None


def _find_spread(
    table: Table, form: Format, options: Options, y: int | None, has_counts: bool
) -> tuple[tuple[int, ...], str]:
    if options.variance_column is not None:
        return (table.require(options.variance_column),), "variance"
    if options.sd_column is not None:
        return (table.require(options.sd_column),), "standard deviation"
    if options.interval_columns:
        return tuple(map(table.require, listed(options.interval_columns))), "95% interval"

    y_key = "y" if y is None else table.keys[y]
    own = [s for name, spreads in form.scores.items() if key(name) == y_key for s in spreads]
    after_y = [y_key + name for name in _SPREAD_NAMES]
    # A bare `sd` may describe some other column when the user had to say which one is y.
    is_only_score = options.y_column is None or y_key in map(key, (*form.scores, "y"))
    bare = [*_SPREAD_NAMES, "dy"] if is_only_score else []
    plain = ["y_var"] if "y" not in table.keys else []
    if form.guesses_uncertainty and not (y is None and has_counts):
        for names in (own[:1], after_y, own[1:], plain, bare):
            found = {table.find(name) for name in names} - {None, y}
            if len(found) == 1 and (column := found.pop()) is not None:
                is_variance = table.keys[column].endswith(formats.VARIANCE_NAMES)
                return (column,), "variance" if is_variance else "standard deviation"
    hints = {*map(key, (*after_y, *_SPREAD_NAMES, *formats.VAGUE_NAMES, "y_var", "dy"))}
    if unused := [name for name in table.names if key(name) in hints - {y_key}]:
        table.notes.append(
            f"No uncertainty is used. To take it from {quoted(unused)}, say what it is with "
            "--sd-column, --variance-column or --interval-columns."
        )
    return (), ""


def _find_counts(table: Table, options: Options) -> dict[str, int]:
    bins = [table.require(name) for name in listed(options.bin_columns)]
    named = (options.count_columns, options.trial_columns)
    counts: dict[str, int] = {}
    recognise = not (bins or any(named))
    if recognise:
        numbers = {name: _bin_number(name) for name in table.keys if _bin_number(name) is not None}
        bins = [table.require(name) for name in sorted(numbers, key=lambda n: numbers[n] or 0)]
    if len(bins) > 1:
        counts |= {f"bin_{index}": column for index, column in enumerate(bins)}
    for (canonical, spellings), given in zip(formats.COUNT_NAMES.items(), named, strict=True):
        present = [pair for pair in spellings if recognise and {*map(key, pair)} <= {*table.keys}]
        names = present[0] if present else listed(given)
        counts |= dict(zip(canonical, map(table.require, names), strict=False))
    return counts


def _bin_number(name: str) -> int | None:
    return int(match[1]) if (match := formats.BIN_KEY.fullmatch(name)) else None


def _refuse_negative(table: Table, column: int, noun: str) -> None:
    values = floats(table, column)
    if (values < 0).any():
        refuse(table, column, values < 0, f"but a {noun} cannot be negative.")
    if (endless := values >= MAX_MAGNITUDE).any():
        refuse(table, column, endless, f"not a finite number below {MAX_MAGNITUDE:g}.")
