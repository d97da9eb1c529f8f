"""Weights of order 1 along the sequence: a heat map and a logo. Long sequences wrap into bands."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import Normalize, to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.path import Path
from matplotlib.textpath import TextPath

from gaugewise.core.arrays import Floats, Ints, Mask
from gaugewise.core.errors import InputError
from gaugewise.core.gauges import Gauge
from gaugewise.core.posterior import Posterior
from gaugewise.core.space import PROTEIN, Position, Space, has_conditions
from gaugewise.plots import style
from gaugewise.plots.selection import Selection
from gaugewise.plots.style import Plot, literal, name_ticks, styled

BY_CHEMISTRY = "GAVLIMFYWPCSTNQHKRDE"
_RESIDUE_COLOURS = {
    "AVLIMP": style.INK,
    "FYW": style.PURPLE,
    "GCSTNQ": style.GREEN,
    "HKR": style.BLUE,
    "DE": style.VERMILION,
}
_BASE_COLOURS = {"A": style.GREEN, "C": style.BLUE, "G": style.ORANGE, "TU": style.VERMILION}
_MOST_LEVELS = 30


@styled
def heatmap(
    fit: Posterior | Selection,
    gauge: Gauge | str | None = None,
    *,
    condition: str | None = None,
    positions: Iterable[Position] | None = None,
) -> Plot:
    """Each letter's weight at each site. A slash marks an interval that includes zero."""
    chosen = Selection.of(fit, gauge, condition, positions)
    space, sites = chosen.space, _sequence_sites(chosen)
    mean, unsure = _means_and_doubts(chosen)
    is_reference = np.zeros(mean.shape, bool)
    if (reference := chosen.gauge.reference) is None:
        reference = chosen.fit.data.library.wild_type
    if reference is not None:
        is_reference[np.arange(space.length), reference] = True
        mean[is_reference & np.isnan(mean)] = 0.0
    norm = centred_norm(mean[sites])
    layers: list[Any] = [mean, unsure, is_reference]
    present = {space.alphabets[s][c] for s in sites for c in np.flatnonzero(~np.isnan(mean[s]))}
    notes = ["A slash marks a 95% interval that includes zero."]
    notes += ["A dot marks the reference."] * (reference is not None)

    if len({space.alphabets[site] for site in sites}) == 1 and len(present) <= _MOST_LEVELS:
        alphabet = space.alphabets[sites[0]]
        codes = letter_order(alphabet, np.flatnonzero(np.isin(alphabet, list(present))))
        names = [alphabet[code] for code in codes]
        grids = [array[:, codes].T for array in layers]
        turned = len(sites) <= 8 < len(codes)
        if turned:
            figure = Plot(height=1.0 + 0.3 * len(sites))
            axes = figure.add_subplot()
            image = draw_cells(axes, *(grid[:, sites].T for grid in grids), norm=norm)
            name_ticks(axes.xaxis, names, _MOST_LEVELS, room=90)
            name_ticks(axes.yaxis, [space.positions[site] for site in sites], 8)
            axes.set(xlabel="Letter", ylabel="Position")
        else:
            bands = _bands(sites, 60 if len(sites) <= 240 else 100)
            cell = np.clip(6.5 / len(bands[0]), 0.095, 0.26 if len(codes) < 8 else 0.14)
            width = max(style.WIDTH, 1.2 + 0.085 * len(bands[0]))
            figure = Plot(width, 0.4 + len(bands) * (0.35 + max(0.5, cell * len(codes))))
            for axes, band in zip(_stack(figure, len(bands)), bands, strict=True):
                image = draw_cells(axes, *(grid[:, band] for grid in grids), norm=norm)
                name_ticks(axes.yaxis, names, _MOST_LEVELS, min(8, 68 * cell))
                _position_axis(axes, space, band, len(bands[0]))
            axes.set_xlabel("Position")
        notes += ["Grey letters are not in the library."] * bool(np.isnan(grids[0][:, sites]).any())
    else:
        figure, image = _factor_map(space, sites, layers, norm)
        if (~np.isnan(mean[sites])).sum(axis=1).max() > _MOST_LEVELS:
            notes.append(f"Only the {_MOST_LEVELS} largest weights of a factor are shown.")
    height = figure.get_size_inches()[1]
    figure.colorbar(
        image,
        ax=figure.axes,
        label=style.weight_label(chosen.fit.scale),
        shrink=min(1, 3 / height),
        aspect=min(height, 3) * 7,
        pad=0.015,
    )
    figure.caption(*notes, chosen.note)
    return figure


@styled
def logo(
    fit: Posterior | Selection,
    gauge: Gauge | str | None = None,
    *,
    condition: str | None = None,
    positions: Iterable[Position] | None = None,
) -> Plot:
    """Letters as tall as their weights, stacked by sign. Pale ones have an interval around zero."""
    chosen = Selection.of(fit, gauge, condition, positions)
    space, sites = chosen.space, _sequence_sites(chosen)
    if not has_logo(space):
        raise InputError("A logo needs sequences of single letters. For factors, use heatmap.")
    mean, unsure = _means_and_doubts(chosen)
    mean, bands = np.nan_to_num(mean), _bands(sites, 50)
    low, high = (np.where(s * mean > 0, mean, 0)[sites].sum(axis=1) for s in (-1, 1))
    span = float(high.max() - low.min()) or 1.0
    colours = _letter_colours({letter for site in sites for letter in space.alphabets[site]})
    width = float(np.clip(1.5 + 0.6 * len(bands[0]), 4.0, style.WIDTH))
    figure = Plot(width, 2.9 if len(bands) == 1 else 0.4 + 1.5 * len(bands))
    for axes, band in zip(_stack(figure, len(bands)), bands, strict=True):
        paths, faces = [], []
        for x, site in enumerate(band):
            ends = [0.0, 0.0]
            for code in np.argsort(np.abs(mean[site])):
                value = mean[site, code]
                side = int(value > 0)
                bottom, ends[side] = ends[side] + min(value, 0), ends[side] + value
                if abs(value) > span / 1000:
                    glyph = _glyph(letter := space.alphabets[site][code])
                    corner, size = (x - 0.46, bottom), (0.92, 0.96 * abs(value))
                    paths.append(Path(np.multiply(glyph.vertices, size) + corner, glyph.codes))
                    faces.append(to_rgba(colours[letter], 0.25 if unsure[site, code] else 1))
        axes.add_collection(PathCollection(paths, facecolors=faces, linewidths=0), autolim=False)
        axes.axhline(0, color=style.GREY, linewidth=0.7)
        axes.set_ylim(low.min() - 0.02 * span, high.max() + 0.02 * span)
        _position_axis(axes, space, band, len(bands[0]))
    axes.set_xlabel("Position")
    figure.supylabel(style.weight_label(chosen.fit.scale), size=8.5)
    figure.caption("A pale letter has a 95% interval that includes zero.", chosen.note)
    return figure


def has_logo(space: Space) -> bool:
    alphabets = space.alphabets[: space.length - has_conditions(space)]
    single = all(len(letter) == 1 and letter.strip() for a in set(alphabets) for letter in a)
    return single and not isinstance(space.positions[0], str)


def letter_order(alphabet: Sequence[str], codes: Ints) -> Ints:
    """Amino acids go with their like; other letters keep their order."""
    if not set(PROTEIN) <= set(alphabet):
        return codes
    return np.array(sorted(codes, key=lambda code: BY_CHEMISTRY.find(alphabet[code]) % 99))


def centred_norm(values: Floats) -> Normalize:
    reach = float(np.nanmax(np.abs(values), initial=0)) or 1.0
    return Normalize(-reach, reach)


def draw_cells(
    axes: Axes, mean: Floats, unsure: Mask, dots: Mask | None = None, *, norm: Normalize
) -> AxesImage:
    image = axes.imshow(mean, style.DIVERGING, norm, aspect="auto", interpolation="nearest")
    centres = np.argwhere(unsure)[:, None, ::-1]
    slashes = list(centres + np.array([[-0.3, 0.3], [0.3, -0.3]]))
    on_dark = np.abs(norm(mean[unsure]) - 0.5) > 0.3
    colours = ["white" if dark else style.GREY for dark in on_dark]
    axes.add_collection(LineCollection(slashes, colors=colours, linewidths=0.45), autolim=False)
    if dots is not None:
        axes.plot(
            *np.nonzero(dots)[::-1], "o", color=style.INK, markersize=3.2, mec="white", mew=0.6
        )
    axes.spines[:].set_visible(False)
    return image


def _factor_map(
    space: Space, sites: Ints, layers: list[Any], norm: Normalize
) -> tuple[Plot, AxesImage]:
    """A strip for each site, since their letters differ."""
    mean, levels = layers[0], []
    for site in sites:
        codes = np.flatnonzero(~np.isnan(mean[site]))
        levels.append(np.sort(codes[np.argsort(-np.abs(mean[site, codes]))[:_MOST_LEVELS]]))
    columns = min(len(sites), 3 if space.separator else 10)
    rows, tallest = -(-len(sites) // columns), max(map(len, levels))
    figure = Plot(height=max(1.8, rows * (0.45 + 0.17 * tallest)))
    for index, (site, codes) in enumerate(zip(sites, levels, strict=True)):
        axes = figure.add_subplot(rows, columns, index + 1)
        image = draw_cells(axes, *(a[site, codes, None] for a in layers), norm=norm)
        axes.set_yticks(range(len(codes)), [literal(space.alphabets[site][c], 18) for c in codes])
        axes.set(title=literal(space.positions[site], 18), xticks=[], ylim=(tallest - 0.5, -0.5))
    return figure, image


def _sequence_sites(chosen: Selection) -> Ints:
    sites = chosen.shown[chosen.shown < chosen.space.length - has_conditions(chosen.space)]
    varied = np.flatnonzero(chosen.listed[sites].any(axis=1))
    if not len(varied):
        raise InputError("There are no weights to show: none of these positions varies.")
    return sites[varied[0] : varied[-1] + 1]


def _means_and_doubts(chosen: Selection) -> tuple[Floats, Mask]:
    lower, upper = chosen.by_site("lower"), chosen.by_site("upper")
    return chosen.by_site("mean"), (lower < 0) & (upper > 0)


def _bands(sites: Ints, most: int) -> list[Ints]:
    each = -(-len(sites) // -(-len(sites) // most))
    return [sites[start : start + each] for start in range(0, len(sites), each)]


def _stack(figure: Plot, count: int) -> list[Axes]:
    return list(figure.subplots(count, squeeze=False)[:, 0])


def _position_axis(axes: Axes, space: Space, band: Ints, length: int) -> None:
    names = [space.positions[site] for site in band]
    step = 5 if length <= 60 else 10
    rounded = [i for i, name in enumerate(names) if isinstance(name, int) and name % step == 0]
    if length > 25 and len(rounded) > 1 and np.ptp(np.diff(rounded)) == 0:
        axes.set_xticks(rounded, [str(names[i]) for i in rounded])
    else:
        name_ticks(axes.xaxis, names, 25, room=90)
    axes.set_xlim(-0.5, length - 0.5)


def _letter_colours(letters: set[str]) -> dict[str, str]:
    groups = _RESIDUE_COLOURS if set(PROTEIN) <= letters else _BASE_COLOURS
    known = {letter: colour for group, colour in groups.items() for letter in group}
    if letters - {"*", "-"} <= set(known):
        return {letter: known.get(letter, style.ORANGE) for letter in letters}
    return {c: style.COLOURS[i % len(style.COLOURS)] for i, c in enumerate(sorted(letters))}


@functools.cache
def _glyph(letter: str) -> Path:
    """The letter's outline in the unit square. A narrow one, such as I, keeps its proportions."""
    font = FontProperties(family="DejaVu Sans Mono", weight="bold")
    path = TextPath((0, 0), literal(letter), size=1, prop=font, usetex=False)
    box = path.get_extents()
    size = np.array([max(box.width, 0.45), box.height])
    return Path((path.vertices - (box.p0 + box.p1) / 2) / size + 0.5, path.codes)
