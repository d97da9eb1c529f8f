"""Commands that start from a table of measurements."""

from __future__ import annotations

import warnings

import click

from gaugewise.cli import options
from gaugewise.cli.options import FILE, Given, gauge_from, read_data, tell
from gaugewise.cli.reading import reading_options
from gaugewise.core.errors import InputError
from gaugewise.core.files import atomic_path, check_output, write_csv

VERDICT_STATUS = {"agree": 0, "disagree": 1, "inconclusive": 3}
fit_output = click.option(
    "--out", type=FILE, required=True, help="The fit to write, such as fit.nc."
)


@click.command()
@click.argument("data", type=FILE)
@fit_output
@options.model_options
@options.conditions_option
@reading_options
def fit(data: str, out: str, modelling: Given, all_conditions: bool, reading: Given) -> None:
    """Fit in closed form, learning the hyperparameters.

    DATA is a table such as a CSV file with the columns sequence, y and optionally y_var. A model
    with no closed form gets an approximate (Laplace) posterior.
    """
    import gaugewise as gw

    check_output(out, data)
    result = gw.fit(read_data(data, reading, all_conditions), **modelling)
    gw.save(result, out)
    click.echo(result)
    tell(f"Wrote {out}.")


@click.command()
@click.argument("data", type=FILE)
@fit_output
@options.model_options
@options.prior_options
@options.gauge_options
@options.sampler_options
@options.conditions_option
@reading_options
def sample(
    data: str,
    out: str,
    modelling: Given,
    priors: Given,
    gauging: Given,
    sampler: Given,
    all_conditions: bool,
    reading: Given,
) -> None:
    """Sample a weight-space model by MCMC.

    The gauge is the prior's; weights can be read in any other afterwards.
    """
    import gaugewise as gw

    check_output(out, data)
    gauge = gauge_from(gauging)
    model = gw.build_model(
        read_data(data, reading, all_conditions), gauge=gauge, **modelling, **priors
    )
    with warnings.catch_warnings(action="ignore", category=gw.ConvergenceWarning):  # Printed below.
        result = gw.sample(model, seed=modelling["seed"], **sampler)
    gw.save(result, out)
    click.echo(result)
    tell(f"Wrote {out}.")


@click.command()
@click.argument("data", type=FILE)
@click.option("--out", type=FILE, help="A CSV file for both routes' weights, side by side.")
@click.option("--plot", type=FILE, help="An image file for the agreement plot.")
@click.option("--max-order", type=int, help="By default, all orders up to 12,000 weights.")
@options.model_options
@options.prior_options
@options.gauge_options
@options.sampler_options
@options.conditions_option
@reading_options
def validate(
    data: str,
    out: str | None,
    plot: str | None,
    max_order: int | None,
    modelling: Given,
    priors: Given,
    gauging: Given,
    sampler: Given,
    all_conditions: bool,
    reading: Given,
) -> None:
    """Check that MCMC and the closed form agree.

    The exit status is 0 if they agree, 1 if they disagree, 2 for an error, and 3 if the chains
    have not converged.
    """
    import gaugewise as gw
    from gaugewise.building import model_of, samplable_fit
    from gaugewise.choices import observation_for
    from gaugewise.fitting import checked_data

    for path in filter(None, (out, plot)):
        check_output(path, data)
    options.check_image(plot)
    gauge, form = gauge_from(gauging), priors.pop("form", "kronecker")
    table = checked_data(read_data(data, reading, all_conditions))
    named = [modelling.pop(key, None) for key in ("curve", "floor", "ceiling")]
    observation = observation_for(table, modelling.pop("model", "gaussian"), *named)
    if priors or not observation.is_gaussian:
        why = f"--{next(iter(priors)).replace('_', '-')}" if priors else observation.name
        raise InputError(f"This model ({why}) has no closed form to validate against.")
    if gauge:
        gauge.on(table.library)
    exact = samplable_fit(table, modelling.pop("kernel", "auto"), form=form, **modelling)
    tell(exact)
    with warnings.catch_warnings(action="ignore", category=gw.ConvergenceWarning):
        sampled = gw.sample(model_of(exact, gauge, form), seed=modelling["seed"], **sampler)
    result = gw.validate(exact, sampled, max_order=max_order)
    if out:
        write_csv(result.table.assign(gauge=result.gauge), out)
    if plot:
        with atomic_path(plot) as scratch:
            result.plot().savefig(scratch)
    click.echo(result)
    click.get_current_context().exit(VERDICT_STATUS[result.verdict])
