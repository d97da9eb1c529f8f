"""Commands that write pages and figures."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from gaugewise.cli import options
from gaugewise.cli.fitting import VERDICT_STATUS
from gaugewise.cli.options import FILE, Given, gauge_from, tell
from gaugewise.cli.questions import fit_argument, open_fit
from gaugewise.core.errors import InputError
from gaugewise.core.files import atomic_path

_OF_WEIGHTS = {"gauge", "condition", "positions"}
_OF_CHAINS = {"gauge", "features"}
PLOTS: dict[str, set[str]] = {
    "weights": _OF_WEIGHTS | {"top"},
    "heatmap": _OF_WEIGHTS,
    "logo": _OF_WEIGHTS,
    "interactions": _OF_WEIGHTS | {"pair"},
    "variance": {"top"},
    "correlation": set(),
    "held-out": set(),
    "curve": set(),
    "trace": _OF_CHAINS,
    "rank": _OF_CHAINS,
    "ess": _OF_CHAINS,
    "forest": _OF_CHAINS,
    "energy": set(),
    "predictive-check": set(),
    "loo-pit": set(),
}
"""Each plot, and the options that it takes."""


@click.command()
@click.option("--out", metavar="DIR", default="gaugewise-demo", show_default=True)
def demo(out: str) -> None:
    """Fit, sample and validate real data, and write DIR/report.html.

    The exit status is that of validate: 0 if the two routes agree.
    """
    import gaugewise as gw

    result = gw.demo(out, tell)
    click.echo(result)
    tell(f"Open {Path(out) / 'report.html'} in a browser.")
    click.get_current_context().exit(VERDICT_STATUS[result.verdict])


@click.command()
@fit_argument
@click.option("--out", type=FILE, required=True, help="The HTML file to write.")
@click.option("--title", help="By default, the name of the fit's file.")
@click.option("--held-out/--no-held-out", default=True, help="Cross-validate, which may refit.")
@options.gauge_options
@options.wild_type_option
def report(
    fit_path: str,
    out: str,
    title: str | None,
    held_out: bool,
    gauging: Given,
    wild_type: str | None,
) -> None:
    """Write one self-contained HTML page on a fit."""
    import gaugewise as gw

    gauge, title = gauge_from(gauging, wild_type), title or f"Report on {Path(fit_path).name}"
    gw.report(open_fit(fit_path, out), out, gauge, title=title, held_out=held_out)
    tell(f"Wrote {out}.")


@click.command(epilog=f"KIND is one of {', '.join(PLOTS)}.")
@fit_argument
@click.argument("kind", metavar="KIND", type=click.Choice(list(PLOTS)))
@click.option("--out", type=FILE, required=True, help="A .png, .pdf or .svg file.")
@click.option("--top", type=click.IntRange(1, 200), help="How many of the largest to show.")
@click.option("--positions", metavar="P", help="Only these, such as 10-40,52.")
@click.option("--pair", nargs=2, metavar="P Q", help="The two positions to zoom on.")
@click.option("--condition", metavar="NAME", help="The weights within one condition.")
@click.option(
    "--feature", "features", multiple=True, help="The chains of this weight or parameter."
)
@click.option("--caption/--no-caption", default=True, help="Explain the figure under it.")
@click.option("--dpi", type=click.IntRange(30, 1200), default=300, show_default=True)
@options.gauge_options
@options.wild_type_option
def plot(
    fit_path: str,
    kind: str,
    out: str,
    caption: bool,
    dpi: int,
    gauging: Given,
    wild_type: str | None,
    **choices: Any,
) -> None:
    """Draw one figure of a fit, or of its chains."""
    import gaugewise as gw

    options.check_image(out)
    choices["gauge"] = gauge_from(gauging, wild_type)
    given = {name: value for name, value in choices.items() if value}
    for name in sorted(set(given) - PLOTS[kind]):
        raise InputError(f"The {kind} plot takes no --{name.replace('features', 'feature')}.")
    fit = open_fit(fit_path, out)
    if "positions" in given:
        given["positions"] = _positions(given["positions"], fit.space)
    figure = getattr(gw.plots, kind.replace("-", "_"))(fit, **given)
    if not caption:
        tell(figure.remove_caption())
    with atomic_path(out) as scratch:
        figure.savefig(scratch, dpi=dpi)
    tell(f"Wrote {out}.")


def _positions(text: str, space: Any) -> list[Any]:
    names, chosen = set(map(str, space.positions)), []
    for part in map(str.strip, text.split(",")):
        dash = -1 if part in names else part.find("-", 1)  # A position may be negative.
        ends = (part, part) if dash < 0 else (part[:dash], part[dash + 1 :])
        first, last = sorted(map(space.site, ends))
        chosen += space.positions[first : last + 1]
    return chosen
