"""Commands that put a question to a saved fit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from gaugewise.cli import options
from gaugewise.cli.batch import executor_for, scheduler_option, worker_options
from gaugewise.cli.options import FILE, Given, deliver, gauge_from, table_output, tell
from gaugewise.cli.reading import reading_options
from gaugewise.core.errors import InputError
from gaugewise.core.files import check_output

if TYPE_CHECKING:
    from gaugewise.core.arrays import Codes
    from gaugewise.core.posterior import Posterior
    from gaugewise.core.readers import SequenceTable


fit_argument = click.argument("fit_path", metavar="FIT.nc", type=FILE)
pi_option = click.option("--pi", metavar="P", help="uniform, library, or letter probabilities.")


def open_fit(path: str, out: str | None, *other_inputs: str | None) -> Posterior:
    from gaugewise.storage import load

    if out is not None:
        check_output(out, path, *filter(None, other_inputs))
    return load(path)


def _read_for(fit: Posterior, path: str, reading: Given) -> tuple[SequenceTable, Codes]:
    from gaugewise.core.conditions import split_conditions, with_condition_codes
    from gaugewise.core.readers import read_sequences
    from gaugewise.core.space import has_conditions

    if not has_conditions(fit.space):
        return (table := read_sequences(path, fit.data, **reading)), table.codes
    table = read_sequences(path, split_conditions(fit.data), **reading)
    return table, with_condition_codes(fit.space, table.codes, table.columns)


@click.command()
@fit_argument
@click.argument("sequences", type=FILE)
@table_output
@reading_options
@scheduler_option
def predict(fit_path: str, sequences: str, out: str | None, reading: Given, placing: Given) -> None:
    """Predict sequences, in the order given.

    sd is the function's; sd_observed adds the noise of a new measurement. SEQUENCES is a table, a
    FASTA file, or one sequence a line.
    """
    fit = open_fit(fit_path, out, sequences)
    asked, codes = _read_for(fit, sequences, reading)
    with executor_for(placing):
        table = fit.predict_codes(codes, asked.y_var, asked.columns)
    table.insert(0, "sequence", asked.labels)
    if codes is not asked.codes:
        table["condition"] = asked.columns["condition"]
    table.attrs["conditioning"] = fit.conditioning
    deliver(table, out)


@click.command()
@fit_argument
@table_output
@click.option("--max-order", type=int, default=2, show_default=True)
@click.option("--feature", "features", multiple=True, help="Only this one, such as '1=N 3=A'.")
@click.option("--condition", metavar="NAME", help="The weights within one condition.")
@click.option("--rescale", is_flag=True, help="Add log10_scale, for numbers beyond doubles.")
@options.gauge_options
@options.wild_type_option
@scheduler_option
def weights(
    fit_path: str,
    out: str | None,
    max_order: int,
    features: tuple[str, ...],
    condition: str | None,
    rescale: bool,
    gauging: Given,
    wild_type: str | None,
    placing: Given,
) -> None:
    """Gauge-fixed weights with 95% intervals."""
    gauge, fit = gauge_from(gauging, wild_type), open_fit(fit_path, out)
    given: Any = None if condition is None else {"condition": condition}
    with executor_for(placing):
        table = fit.weights(
            gauge, max_order, features=features or None, given=given, rescale=rescale
        )
    deliver(table, out)


@click.command()
@fit_argument
@click.argument("mutants", nargs=-1, required=True)
@table_output
@click.option(
    "--background", metavar="SEQ", help="A sequence, or 'average'. By default, the wild type."
)
@pi_option
def effects(
    fit_path: str, mutants: tuple[str, ...], out: str | None, background: str | None, pi: str | None
) -> None:
    """The effect of a mutation (A24G), or the epistasis of several (A24G:D30N)."""
    fit = open_fit(fit_path, out)
    table = fit.effects(mutants, {} if background == "average" else background, pi or "uniform")
    table.attrs["conditioning"] = fit.conditioning
    deliver(table, out)


@click.command()
@fit_argument
@table_output
@pi_option
@click.option("--draws", type=int, default=200, show_default=True)
@options.seed_option
def variance(fit_path: str, out: str | None, pi: str | None, draws: int, seed: int) -> None:
    """Shares of variance by order, site and pair of sites, with intervals."""
    deliver(open_fit(fit_path, out).variance_shares(pi, draws, seed), out)


@click.command()
@fit_argument
@table_output
def sensitivities(fit_path: str, out: str | None) -> None:
    """How much each site and letter changes the effects of the others."""
    import gaugewise as gw

    deliver(gw.sensitivities(open_fit(fit_path, out)), out)


@click.command()
@fit_argument
@click.argument("candidates", type=FILE, required=False)
@table_output
@click.option(
    "--by", type=click.Choice(["mean", "upper", "chance"]), default="mean", show_default=True
)
@click.option("--reference", metavar="SEQ", help="The sequence to beat. By default, the wild type.")
@click.option("--threshold", type=float, help="A value to beat, in place of a sequence.")
@click.option("--top", type=int, default=100, show_default=True)
@click.option("--minimise", is_flag=True, help="Lower is better.")
@reading_options
def rank(
    fit_path: str,
    candidates: str | None,
    out: str | None,
    by: str,
    reference: str | None,
    threshold: float | None,
    top: int,
    minimise: bool,
    reading: Given,
) -> None:
    """Rank unmeasured sequences, for choosing the next experiment."""
    import gaugewise as gw

    if reference is not None and threshold is not None:
        raise InputError("Give only one of --reference and --threshold.")
    fit = open_fit(fit_path, out, candidates)
    codes = None if candidates is None else _read_for(fit, candidates, reading)[1]
    deliver(
        gw.rank(fit, codes, by, reference=reference or threshold, top=top, minimise=minimise), out
    )


@click.command("cross-validate")
@fit_argument
@click.option("--out", type=FILE, help="A CSV file for the held-out predictions.")
@click.option(
    "--method",
    type=click.Choice(["auto", "leave-one-out", "folds", "refit"]),
    default="auto",
    help="refit learns the hyperparameters again in each fold.",
)
@click.option("--folds", type=int, default=5, show_default=True)
@options.seed_option
@worker_options
def cross_validate(
    fit_path: str, out: str | None, method: str, folds: int, seed: int, placing: Given
) -> None:
    """Held-out R², log predictive density and interval coverage."""
    import gaugewise as gw

    fit = open_fit(fit_path, out)
    with executor_for(placing) as executor:
        result = gw.cross_validate(fit, method, folds, seed=seed, executor=executor)
    if out:
        deliver(result.table, out)
    click.echo(result)


@click.command()
@fit_argument
@click.option("--out", type=FILE, help="A CSV file for each quantity's R-hat and ESS.")
@click.option("--max-order", type=int, default=2, show_default=True)
@options.gauge_options
@options.wild_type_option
def diagnose(
    fit_path: str, out: str | None, max_order: int, gauging: Given, wild_type: str | None
) -> None:
    """Say whether a sampled fit has converged, and what to change if not.

    The exit status is 3 if it has not.
    """
    import gaugewise as gw

    result = gw.diagnose(open_fit(fit_path, out), gauge_from(gauging, wild_type), max_order)
    if out:
        deliver(result.table.reset_index(), out)
    click.echo(result)
    click.get_current_context().exit(0 if result.converged else 3)


@click.command()
@click.argument("fit_paths", metavar="FIT.nc...", type=FILE, nargs=-1, required=True)
@table_output
def compare(fit_paths: tuple[str, ...], out: str | None) -> None:
    """Compare sampled fits of the same table by leave-one-out (PSIS-LOO)."""
    import gaugewise as gw

    table = gw.compare({path: open_fit(path, out) for path in fit_paths})
    if table["unreliable_rows"].any():
        tell("The estimate is unreliable for some rows: see unreliable_rows.")
    deliver(table.reset_index(), out)


@click.command("fix-gauge")
@click.argument("weights_path", metavar="WEIGHTS", type=FILE)
@table_output
@click.option("--alphabet", metavar="A", help="dna, rna, protein, binary, or the letters.")
@click.option("--feature", "features", multiple=True, help="Only this one, such as '1=N 3=A'.")
@click.option("--decimal", metavar="point|comma", help="The decimal mark, where it is unclear.")
@options.gauge_options
@options.wild_type_option
def fix_gauge(
    weights_path: str,
    out: str | None,
    alphabet: str | None,
    features: tuple[str, ...],
    decimal: str | None,
    gauging: Given,
    wild_type: str | None,
) -> None:
    """Fix the gauge of weights from elsewhere.

    WEIGHTS has a column feature, with labels such as constant and '1=N 3=A', and one column of
    weights or one for each draw. The default gauge is zero-sum.
    """
    import gaugewise as gw
    from gaugewise.core.readers.weights import read_weights

    if out is not None:
        check_output(out, weights_path)
    gauge = gauge_from(gauging, wild_type) or gw.Gauge.zero_sum()
    given, notes = read_weights(weights_path, decimal)
    tell(*notes)
    fixed = gw.fix_gauge(given, gauge, alphabet=alphabet, features=features or None)
    deliver(fixed.reset_index().assign(gauge=fixed.attrs["gauge"]), out)
