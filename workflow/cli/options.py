"""Options that several commands share. Nothing here imports a numerical library."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gaugewise.core.errors import InputError
from gaugewise.core.files import as_text, write_csv

if TYPE_CHECKING:
    import pandas as pd

    from gaugewise.core.gauges import Gauge
    from gaugewise.core.measurements import Measurements

type Command = Callable[..., Any]
type Given = dict[str, Any]
"""The options of one bundle that the user gave."""

FILE = click.Path(dir_okay=False)
table_output = click.option("--out", type=FILE, help="The CSV file to write. By default, print it.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True)


def bundle(name: str, *options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """A decorator that adds these options, and passes those given as one dictionary, `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collect(*args: Any, **given: Any) -> Any:
            values = {key: given.pop(key) for key in keys}
            return command(
                *args, **{name: {k: v for k, v in values.items() if v is not None}}, **given
            )

        parameters: list[click.Parameter] = collect.__dict__.setdefault("__click_params__", [])
        before = len(parameters)
        for option in reversed(options):
            option(collect)
        keys = [str(parameter.name) for parameter in parameters[before:]]
        return collect

    return decorate


def _fixed_values(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    fixed: dict[str, Any] = {}
    for text in texts:
        name, _equals, value = (part.strip() for part in text.partition("="))
        try:
            numbers = [float(number) for number in value.split(",")]
        except ValueError:
            raise click.BadParameter(f"{text!r} is not NAME=NUMBER, as in beta=0.6.") from None
        if name in fixed:
            raise click.BadParameter(f"{name} is fixed twice.")
        fixed[name] = numbers[0] if len(numbers) == 1 else numbers
    return fixed


model_options = bundle(
    "modelling",
    click.option(
        "--kernel",
        metavar="NAME",
        help="auto (default), geometric, connectedness, jenga, shared-letters, general, "
        "variance-components, additive, neighbour, pairwise, order-K, gnk-K, order-diagonal, "
        "lambda-pi-diagonal, wild-type-diagonal, walsh-hadamard-diagonal, or a sum such as "
        "additive+jenga.",
    ),
    click.option(
        "--fix",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_fixed_values,
        help="Hold a parameter at a value, or at a list with commas. May be repeated.",
    ),
    click.option(
        "--model",
        metavar="NAME",
        help="gaussian (default), student-t, censored, global-epistasis, bernoulli, binomial, "
        "beta-binomial, negative-binomial or sort-seq.",
    ),
    click.option("--curve", metavar="sigmoid|spline", help="Global epistasis, for any model."),
    click.option("--floor", type=float, help="The lowest value that the assay reports."),
    click.option("--ceiling", type=float, help="The highest value that the assay reports."),
    click.option(
        "--solver",
        metavar="NAME",
        help="auto (default), dense, grid, near-reference, weight-space or blocked.",
    ),
    seed_option,
)

conditions_option = click.option(
    "--all-conditions",
    is_flag=True,
    help="Fit all conditions, with shared weights and differences.",
)

gauge_options = bundle(
    "gauging",
    click.option(
        "--gauge",
        metavar="G",
        help="zero-sum, wild-type, hierarchical, lambda-pi, trivial, background-averaged, fourier "
        "or walsh-hadamard. By default, one that the data support.",
    ),
    click.option("--lambda", "lam", type=float, metavar="X", help="For lambda-pi; may be inf."),
    click.option(
        "--pi",
        metavar="P",
        help="uniform, library, wild-type, or probabilities such as A=0.3,C=0.2,G=0.2,T=0.3, with "
        "semicolons between sites that differ.",
    ),
)

wild_type_option = click.option(
    "--wild-type", metavar="SEQ", help="The gauge's reference sequence."
)

sampler_options = bundle(
    "sampler",
    click.option("--draws", type=int, help="Draws for each chain. By default, 1,000 to 2,000."),
    click.option("--tune", type=int, help="Tuning steps for each chain."),
    click.option("--chains", type=int, help="By default 4, or 2 for a large model."),
    click.option("--target-accept", type=float, help="Raise it toward 1 to remove divergences."),
)

prior_options = bundle(
    "priors",
    click.option("--form", type=click.Choice(["kronecker", "centred", "centered"], False)),
    click.option("--interactions", metavar="laplace|horseshoe", help="Add sparse pairwise terms."),
    click.option(
        "--sample-hyperparameters", is_flag=True, default=None, help="Sample all that is not fixed."
    ),
)


def gauge_from(gauging: Given, wild_type: str | None = None) -> Gauge | None:
    """The gauge that the options name, or None if they leave it to the data."""
    from gaugewise.core.gauges import Gauge
    from gaugewise.core.readers.reference import read_reference

    implied = "lambda-pi" if "lam" in gauging else "hierarchical" if "pi" in gauging else None
    name = gauging.get("gauge", implied or (wild_type and "wild-type"))
    reference = None if wild_type is None else read_reference(wild_type)
    return Gauge.named(name, gauging.get("lam"), gauging.get("pi"), reference) if name else None


def read_data(path: str, reading: Given, all_conditions: bool) -> Measurements:
    from gaugewise.core.readers import read_measurements

    data = read_measurements(path, **reading, keep_conditions=all_conditions)
    tell(*data.notes)
    return data


def check_image(path: str | Path | None) -> None:
    if path and Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"Cannot draw {path}: the name must end in .png, .pdf or .svg.")


def tell(*sentences: object) -> None:
    """Remarks go to standard error, so that standard output holds only the result."""
    for sentence in sentences:
        click.echo(str(sentence), err=True)


def deliver(table: pd.DataFrame, out: str | None) -> None:
    tell(*(table.attrs[key] for key in ("method", "conditioning") if key in table.attrs))
    if "gauge" in table.attrs:
        tell(f"Gauge: {table.attrs['gauge']}.")
    if out is None:
        as_text(table).to_csv(sys.stdout, index=False, lineterminator="\n")
    else:
        write_csv(table, out)
        tell(f"Wrote {len(table):,} rows to {out}.")
