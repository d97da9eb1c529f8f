"""Which sites interact, and how."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge
from gaugewise.core.posterior import Posterior
from gaugewise.core.space import Position
from gaugewise.plots import style
from gaugewise.plots.selection import Selection
from gaugewise.plots.sites import centred_norm, draw_cells, letter_order
from gaugewise.plots.style import Plot, literal, name_ticks, styled

_MOST_LETTERS = 30


@styled
def interactions(
    fit: Posterior | Selection,
    gauge: Gauge | str | None = None,
    *,
    pair: tuple[Position, Position] | None = None,
    condition: str | None = None,
    positions: Iterable[Position] | None = None,
) -> Plot:
    """The size of each pair of sites' weights, and a zoom on `pair`, by default the strongest."""
    chosen = Selection.of(fit, gauge, condition, positions)
    space, pairs = chosen.space, chosen.pairs
    if pairs is None:
        raise InputError(
            "There are no pairwise weights: the prior or the gauge sets them all to zero, or only "
            "one site varies."
        )
    strength, doubt = chosen.pair_sizes()
    above = np.triu_indices(len(pairs.sites), 1)
    if pair is None:
        first, second = (int(pairs.sites[index[strength.argmax()]]) for index in above)
    else:
        first, second = sorted(space.site(position) for position in pair)
        if first == second or not chosen.listed[[first, second]].any(axis=1).all():
            raise InputError(f"A zoom needs two different positions that vary, not {pair}.")

    figure = Plot(height=3.9)
    overview, zoom = figure.subplots(1, 2)
    sizes = np.full((len(pairs.sites),) * 2, np.nan)
    sizes[above], sizes.T[above] = strength, doubt
    image = overview.imshow(sizes, "viridis", vmin=0, interpolation="nearest")
    figure.colorbar(image, label="Root mean square", location="bottom", shrink=0.8, aspect=25)
    names = [space.positions[site] for site in pairs.sites]
    name_ticks(overview.xaxis, names, 15, 7, room=40)
    name_ticks(overview.yaxis, names, 20, 7)
    overview.spines[:].set_visible(False)
    overview.set_title("Weights (above) and their sds (below)")
    if {first, second} <= set(pairs.sites):
        at = np.searchsorted(pairs.sites, [second, first])
        overview.plot(*at, "o", markersize=8, markerfacecolor="none", color=style.VERMILION)

    codes = [np.flatnonzero(chosen.listed[site]) for site in (first, second)]
    counts, kept = chosen.fit.data.library.counts, []
    for site, own in zip((first, second), codes, strict=True):
        common = np.sort(own[np.argsort(-counts[site, own], kind="stable")[:_MOST_LETTERS]])
        kept.append(letter_order(space.alphabets[site], common))
    rows, columns = (np.searchsorted(own, some) for own, some in zip(codes, kept, strict=True))
    which = rows[:, None] * len(codes[1]) + columns
    table = chosen.table(chosen.pair_words(first, second, which.ravel()))
    mean = table["mean"].to_numpy().reshape(which.shape)
    unsure = ((table["lower"] < 0) & (table["upper"] > 0)).to_numpy().reshape(which.shape)
    image = draw_cells(zoom, mean, unsure, norm=centred_norm(mean))
    label = style.weight_label(chosen.fit.scale)
    figure.colorbar(image, label=label, location="bottom", shrink=0.8, aspect=25)
    for axis, site, own in zip((zoom.yaxis, zoom.xaxis), (first, second), kept, strict=True):
        letters = [space.alphabets[site][code] for code in own]
        name_ticks(axis, letters, _MOST_LETTERS, 7, room=45 if axis is zoom.xaxis else None)
        name = space.positions[site]
        axis.set_label_text(literal(name) if isinstance(name, str) else f"Position {name}")
    zoom.set(title="The strongest pair" if pair is None else "The chosen pair", box_aspect=1)
    figure.caption(
        "Left: the size of each pair's posterior means, over its letters, and across the diagonal "
        "that of their sds. Right: a slash marks a 95% interval that includes zero.",
        f"The zoom has a site's {_MOST_LETTERS} commonest letters."
        * (max(map(len, codes)) > _MOST_LETTERS),
        pairs.note,
        chosen.note,
    )
    return figure
