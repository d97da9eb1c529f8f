"""A fit's data, model and gauge, in plain words."""

from __future__ import annotations

from gaugewise.analytic.laplace import LaplaceFit
from gaugewise.core.conditions import split_conditions
from gaugewise.core.gauges import SiteGauge
from gaugewise.core.measurements import Measurements
from gaugewise.core.observation import Observation
from gaugewise.core.posterior import Posterior
from gaugewise.core.space import has_conditions
from gaugewise.sampled import SampledFit

_AVERAGES = (
    "The constant is the average over sequences {over}. A single site's weight is how far "
    "sequences with that letter lie from that average. A pair's weight is what the two letters add "
    "beyond their single weights."
)
_GAUGES = {
    "zero-sum": _AVERAGES.format(over="with every listed letter equally likely"),
    "hierarchical": _AVERAGES.format(over="whose letters follow pi"),
    "wild-type": "The constant is the reference's value. A single site's weight is the effect of "
    "that mutation in the reference. A pair's weight is the epistasis: what the double mutant adds "
    "beyond the two single effects.",
    "lambda-pi": "Effects are shared between orders, and a larger lambda moves more of them to the "
    "lower orders. A weight alone is therefore not an average effect.",
    "trivial": "The weight of a whole sequence is its value, and all lower orders are zero.",
    "background-averaged": "A weight is the effect of mutations away from the reference, or their "
    "epistasis, averaged over the letters at all other sites.",
    "fourier": "Weights are coefficients in an orthonormal basis, so they grow with the size of "
    "the space and are not effects of single mutations.",
}
_NOISE = {
    "gaussian": "Measurements have normal noise.",
    "student-t": "Measurements have heavy-tailed noise, so outliers count for little.",
    "censored": "A value at the assay's floor or ceiling says only that the truth lies beyond it.",
    "bernoulli": "Each outcome is a yes or a no.",
    "binomial": "Outcomes are successes out of trials.",
    "beta-binomial": "Outcomes are successes out of trials, at a rate that varies between rows.",
    "negative-binomial": "Outcomes are reads after selection, given the reads before it.",
    "sort-seq": "Outcomes are reads in ordered bins.",
}


def table_summary(data: Measurements) -> str:
    conditions = data.space.alphabets[-1] if has_conditions(data.space) else ()
    data = split_conditions(data) if conditions else data
    if isinstance(data.space.positions[0], str):
        things = f"combinations of {data.space.length:,} factors"
    else:
        things = f"sequences of {data.space.length:,} sites"
    within = f", in {len(conditions):,} conditions" if conditions else ""
    return f"{len(data):,} measurements of {len(data.distinct):,} {things}{within}."


def gauge_meaning(gauge: SiteGauge) -> str:
    meaning = _GAUGES.get(gauge.gauge.name, _GAUGES["fourier"])
    if has_conditions(gauge.space):
        first = gauge.space.alphabets[-1][0 if gauge.reference is None else gauge.reference[-1]]
        base = f"those in {first}" if gauge.pi[-1].max() == 1 else "averages over the conditions"
        meaning += f" Weights that name no condition are {base}; the others are differences."
    return (
        "Many sets of weights describe the same function, and a gauge picks one. This page uses "
        f"the {gauge.gauge.name} gauge. {meaning}"
    )


def model_meaning(fit: Posterior) -> str:
    observation: Observation | None = Observation()
    route = "The posterior of this Gaussian process is known in closed form."
    if isinstance(fit, LaplaceFit):
        observation, route = fit.observation, "The posterior is a normal (Laplace) approximation."
    elif isinstance(fit, SampledFit):
        observation, route = fit.description.observation, "The posterior was sampled by MCMC."
    sentences = [
        "The prior says that similar sequences have similar values; its kernel says how similar."
    ]
    if observation is not None and observation.curve is not None:
        sentences.append(
            f"A {observation.curve.name} curve turns a latent trait into the response."
        )
    sentences.append(_NOISE.get(observation.likelihood.name, "") if observation else "")
    if fit.scale != "y":
        sentences.append("Weights are on the latent scale, not in the units of y.")
    return " ".join(filter(None, [*sentences, route]))
