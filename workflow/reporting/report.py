"""The report of any fit."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from gaugewise import plots
from gaugewise.analytic.cross_validation import cross_validate
from gaugewise.analytic.laplace import LaplaceFit
from gaugewise.analytic.posterior import GaussianProcess
from gaugewise.core.features import count_by_order
from gaugewise.core.files import PathLike, check_output
from gaugewise.core.gauges import Gauge
from gaugewise.core.posterior import Posterior
from gaugewise.core.progress import progress
from gaugewise.core.space import has_conditions
from gaugewise.diagnosis import Diagnosis
from gaugewise.plots.chains import Watched
from gaugewise.plots.predictions import has_curve
from gaugewise.plots.predictive import Replicates
from gaugewise.plots.selection import Selection
from gaugewise.plots.sites import has_logo
from gaugewise.reporting import wording
from gaugewise.reporting.page import Items, Page, Section, Table
from gaugewise.sampled import SampledFit

_LISTED = 8
_MOST_CONDITIONS = 4
_MOST_LOGO_SITES = 150
_FIVE_REFITS = 3000
"""The most rows for which five more Laplace fits are worth their time."""
_MOST_SHARED_WEIGHTS = 60_000


def report(
    fit: Posterior,
    path: PathLike,
    gauge: Gauge | str | None = None,
    *,
    title: str = "Sequence-to-function report",
    held_out: bool = True,
) -> Path:
    """Write one self-contained HTML page on a fit of any kind, and return its path.

    Without `held_out` it skips cross-validation, which can take several times as long as the fit.
    """
    check_output(path)
    chosen = Selection(fit, gauge)
    page = Page(title, wording.table_summary(fit.data))
    page.headlines = {"Measurements": f"{len(fit.data):,}", "Gauge": chosen.gauge.gauge.name}
    if isinstance(fit, SampledFit) and fit.problems:
        page.warnings.append(not_converged(fit.problems))
    with progress("Writing the report", 6) as advance:
        describe(page, chosen)
        advance()
        _accuracy(page, fit, held_out)
        advance()
        _effects(page.section("Strongest effects"), chosen)
        advance()
        _maps(page, chosen)
        advance()
        _structure(page.section("Variance and the prior"), fit)
        advance()
        if isinstance(fit, SampledFit):
            _chains(page, fit, chosen.gauge.gauge)
    return page.write(path)


def describe(page: Page, chosen: Selection) -> None:
    """Add the sections on the data, the model and the gauge."""
    fit, y = chosen.fit, chosen.fit.data.y
    section = page.section("What was read")
    spread = f"y runs from {y.min():.3g} to {y.max():.3g}, with median {np.median(y):.3g}."
    section.blocks.append(Items([*fit.data.notes, spread]))
    section = page.section("Model and gauge")
    section.say(f"{wording.model_meaning(fit)} {fit.conditioning}")
    section.say(repr(fit).partition("\n")[2], "code")
    section.say(wording.gauge_meaning(chosen.gauge))
    section.say(f"Gauge: {chosen.gauge.description}", "code")


def not_converged(problems: tuple[str, ...]) -> str:
    return "The chains have not converged, so do not rely on them. " + " ".join(problems)


def summarise_chains(section: Section, diagnosis: Diagnosis) -> None:
    verdict, *details = repr(diagnosis).splitlines()
    section.say(verdict, "text" if diagnosis.converged else "warning")
    section.blocks.append(Items(details))


def _accuracy(page: Page, fit: Posterior, held_out: bool) -> None:
    section, scored = page.section("Held-out accuracy"), fit
    if not held_out:
        section.say("Held-out accuracy is left out, as asked.", "note")
        return
    if isinstance(fit, SampledFit) and not fit.description.why_no_closed_form:
        scored = GaussianProcess(fit.data, fit.prior)
        section.say("These scores come from the closed form of the same model.")
    with section.attempt("Held-out accuracy"):
        if not isinstance(scored, GaussianProcess | LaplaceFit):
            _leave_one_out(page, section, Replicates.of(fit))
            return
        is_slow = isinstance(fit, LaplaceFit) and len(fit.data) > _FIVE_REFITS
        result = cross_validate(scored, folds=2 if is_slow else 5)
        scores = result.scores
        page.headlines["Held-out R²"] = f"{scores['r2']:.3f}"
        page.headlines["95% intervals hold"] = f"{scores['coverage']:.1%}"
        section.say(
            f"Each of {len(result.table):,} rows was predicted without its sequence. R² is "
            f"{scores['r2']:.3f}, where 1 is perfect and 0 is no better than the mean of y. The "
            f"95% predictive intervals hold {scores['coverage']:.1%} of the measurements, and the "
            f"mean log predictive density is {scores['log_predictive_density']:.3f}."
        )
        if is_slow:
            section.say(
                "To save time there are two folds. Each learns from half of the table, so these "
                "scores understate the fit's accuracy.",
                "note",
            )
        if scores["r2"] < 0.1:
            page.warnings.append(
                f"The fit predicts held-out rows poorly (R² {scores['r2']:.2f}), so its weights "
                "say little about sequences that were not measured."
            )
        section.show(plots.held_out(result), "Held-out predictions and calibration")


def _leave_one_out(page: Page, section: Section, replicates: Replicates) -> None:
    density, doubtful = replicates.log_predictive_density, replicates.unreliable
    section.say(
        "Importance sampling (PSIS-LOO) estimates how each row would be predicted without it. Over "
        f"{len(density):,} rows, the mean log predictive density is {density.mean():.3f} ± "
        f"{density.std() / np.sqrt(len(density)):.3f}."
    )
    if doubtful > 0.05 * len(density):
        section.say(
            f"The estimate is unreliable, and likely too good, for {doubtful:,} of those rows, as "
            "happens when the prior can fit each row alone. Test on rows kept out of the fit.",
            "warning",
        )
    else:
        page.headlines["LOO log density a row"] = f"{density.mean():.3f}"
    section.show(plots.loo_pit(replicates), "Calibration (LOO-PIT)")


def _effects(section: Section, chosen: Selection) -> None:
    with section.attempt("The list of effects"):
        section.show(plots.weights(chosen, top=15), "Strongest effects")
        constant = chosen.table(np.zeros((1, chosen.space.length), np.int16))
        constant["sequences"] = len(chosen.fit.data.distinct)
        table = pd.concat([constant, *(chosen.strongest(order, _LISTED) for order in (1, 2))])
        columns = ["feature", "order", "mean", "sd", "lower", "upper", "sequences"]
        section.blocks.append(Table.of(table[columns]))
        section.say(
            "The last column counts the measured sequences that have the feature. The command "
            "gaugewise weights writes every weight to a table."
        )


def _maps(page: Page, chosen: Selection) -> None:
    section, fit, space = page.section("Sites and letters"), chosen.fit, chosen.space
    with section.attempt("The heat map"):
        if not has_conditions(space):
            section.show(plots.heatmap(chosen), "Weights of single sites")
        else:
            for name in space.alphabets[-1][:_MOST_CONDITIONS]:
                figure = plots.heatmap(fit, chosen.gauge.gauge, condition=name)
                section.show(figure, f"Weights of single sites in {name}")
            if space.sizes[-1] > _MOST_CONDITIONS:
                section.say(f"Only the first {_MOST_CONDITIONS} conditions are shown.", "note")
        if has_logo(space) and space.length <= _MOST_LOGO_SITES:
            section.show(plots.logo(chosen), "Sequence logo")

    section = page.section("Interactions")
    if has_curve(fit):
        with section.attempt("The curve"):
            section.show(plots.curve(fit), "Global epistasis")
    with section.attempt("The map of interactions"):
        figure = plots.interactions(chosen)
        if (fit.data.distinct != fit.data.library.counts.argmax(axis=1)).sum(axis=1).max() < 2:
            section.say(
                "No sequence measured has two mutations, so these weights come from the prior's "
                "extrapolation, and not from measured epistasis.",
                "warning",
            )
        section.show(figure, "Pairs of sites")


def _structure(section: Section, fit: Posterior) -> None:
    count = sum(count_by_order(fit.data.library.averaged.sum(axis=1), 2))
    if count > _MOST_SHARED_WEIGHTS:
        section.say(
            f"Variance by order is left out to save time, since it needs all {count:,} weights of "
            "order 2 or less. The command gaugewise variance works it out.",
            "note",
        )
    else:
        with section.attempt("Variance by order"):
            section.show(plots.variance(fit), "Where the variance lies")
    with section.attempt("Correlation by distance"):
        section.show(plots.correlation(fit), "Correlation by distance")


def _chains(page: Page, fit: SampledFit, gauge: Gauge) -> None:
    section = page.section("MCMC diagnostics")
    with section.attempt("The diagnosis"):
        watched = Watched.of(fit, gauge)
        if not (watched.diagnosis.converged or fit.problems):
            page.warnings.append(not_converged(watched.diagnosis.problems))
        converged = watched.diagnosis.converged and not fit.problems
        page.headlines["Weights converged"] = "yes" if converged else "NO"
        summarise_chains(section, watched.diagnosis)
        for plot, name in (
            (plots.trace, "Traces"),
            (plots.rank, "Ranks"),
            (plots.ess, "Effective sample size"),
            (plots.forest, "Intervals by chain"),
        ):
            with section.attempt(f"The {plot.__name__} plot"):
                section.show(plot(watched), name)
        section.show(plots.energy(fit), "Energy")
    with section.attempt("The predictive check"):
        section.show(plots.predictive_check(fit), "Posterior predictive check")
