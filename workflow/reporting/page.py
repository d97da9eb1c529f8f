"""A page as plain values. Only the template makes HTML, and it escapes all of them."""

from __future__ import annotations

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata, resources
from pathlib import Path
from typing import Any, ClassVar

import jinja2
import pandas as pd

from gaugewise.core.errors import GaugewiseError
from gaugewise.core.files import PathLike, atomic_path
from gaugewise.plots.style import Plot, png

_DPI = 160
_PIXELS_PER_INCH = 118


@dataclass(frozen=True)
class Text:
    text: str
    kind: str = "text"
    """`text`, `note`, `warning` or `code`."""


@dataclass(frozen=True)
class Items:
    items: Sequence[str]
    kind: ClassVar[str] = "items"


@dataclass(frozen=True)
class Picture:
    content: str
    width: int
    title: str
    caption: str
    kind: ClassVar[str] = "picture"

    @classmethod
    def of(cls, figure: Plot, title: str) -> Picture:
        """The caption moves out of the image, where it can be selected and read aloud."""
        caption = figure.remove_caption()
        width = round(figure.get_figwidth() * _PIXELS_PER_INCH)
        return cls(base64.b64encode(png(figure, _DPI)).decode(), width, title, caption)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Sequence[str]]
    kind: ClassVar[str] = "table"

    @classmethod
    def of(cls, table: pd.DataFrame) -> Table:
        numeric = [table[name].dtype.kind in "fiu" for name in table]
        rows = [[_cell(value) for value in row] for row in table.itertuples(index=False)]
        return cls(list(map(str, table.columns)), numeric, rows)


@dataclass
class Section:
    title: str
    blocks: list[Text | Items | Picture | Table] = field(default_factory=list)

    def say(self, text: str, kind: str = "text") -> None:
        self.blocks.append(Text(text, kind))

    def show(self, figure: Plot, title: str) -> None:
        self.blocks.append(Picture.of(figure, title))

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A part that this fit cannot give is replaced by the reason."""
        try:
            yield
        except GaugewiseError as error:
            self.say(f"{what} is left out. {error}", "note")


@dataclass
class Page:
    title: str
    summary: str
    headlines: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    def section(self, title: str) -> Section:
        self.sections.append(Section(title))
        return self.sections[-1]

    def write(self, path: PathLike) -> Path:
        source = (resources.files("gaugewise") / "templates" / "page.html").read_text("utf-8")
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        html = environment.from_string(source).render(
            page=self, version=metadata.version("gaugewise")
        )
        with atomic_path(path) as scratch:
            scratch.write_text(html, "utf-8", "replace")
        return Path(path)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:#.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
