"""What all figures share: colours, type, and the treatment of users' text."""

from __future__ import annotations

import functools
import io
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from PIL import Image

# Okabe and Ito's colours, which stay distinct under the common forms of colour blindness.
BLUE, VERMILION, GREEN, PURPLE = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, INK, GREY, PALE = "#E69F00", "#56B4E9", "#222222", "#707070", "#D9D9D9"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
DIVERGING = mpl.colormaps["RdBu_r"].with_extremes(bad=PALE)
WIDTH = 7.2
"""In inches: two columns of a journal."""

_STYLE: dict[Any, Any] = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.labelsize": 8.5,
    "axes.linewidth": 0.7,
    "axes.grid": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "text.usetex": False,
    "text.parse_math": True,  # Under which `literal` text is shown as it is.
}


class Plot(Figure):
    """A figure that a notebook can show although pyplot does not know it."""

    def __init__(self, width: float = WIDTH, height: float = 3.0) -> None:
        super().__init__(figsize=(width, height), dpi=150, layout="constrained")
        self._caption: tuple[str, Text, float] | None = None

    def caption(self, *sentences: str) -> None:
        """Say under the figure what it shows, so that it can travel alone."""
        text, (width, height) = " ".join(filter(None, sentences)), self.get_size_inches()
        lines = textwrap.wrap(text, int(width * 16.8))
        self.set_size_inches(width, height + 0.125 * len(lines))
        wrapped = literal("\n".join(lines), None)
        self._caption = text, self.supxlabel(wrapped, x=0.01, ha="left", size=7, color=GREY), height

    def remove_caption(self) -> str:
        """Take the caption off and return it, for a page or a paper that sets its own."""
        if self._caption is None:
            return ""
        (text, label, height), self._caption = self._caption, None
        label.set(text="", in_layout=False)
        self.set_figheight(height)
        return text

    def _repr_png_(self) -> bytes:
        return png(self, 100)


def styled[**P, R](draw: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(draw)
    def inside(*args: P.args, **kwargs: P.kwargs) -> R:
        with mpl.rc_context(_STYLE):
            return draw(*args, **kwargs)

    return inside


def png(figure: Figure, dpi: int) -> bytes:
    """With a palette, which makes it a third of the size."""
    raw, packed = io.BytesIO(), io.BytesIO()
    figure.savefig(raw, format="png", dpi=dpi, pil_kwargs={"compress_level": 0})
    image = Image.open(raw).convert("RGB")
    image.quantize(255, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(packed, "png")
    return packed.getvalue()


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def literal(text: object, most: int | None = 36) -> str:
    """Users' text for a label: short enough to fit, and never read as mathematics."""
    shown = str(text) if most is None else shortened(" ".join(str(text).split()), most)
    return shown.replace("$", r"\$")


def name_ticks(
    axis: Axis, names: Sequence[object], most: int, size: float = 8, room: int | None = None
) -> None:
    """Label cells 0, 1, ... with at most `most` names, turned if over `room` characters in all."""
    at = range(0, len(names), -(-len(names) // most))
    labels = [literal(names[i], 18) for i in at]
    crowded = room is not None and (max(map(len, labels)) + 0.5) * len(labels) > room
    axis.set_ticks(at, labels)
    axis.set_tick_params(length=2, pad=2, labelsize=size, labelrotation=90 * crowded)


def weight_label(scale: str) -> str:
    return "Weight (units of y)" if scale == "y" else "Weight (latent scale)"
