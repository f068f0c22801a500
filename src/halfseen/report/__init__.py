"""The report: one self-contained HTML page."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

import halfseen


@dataclass(frozen=True)
class Section:
    """A heading, some text, and a plot or a table. The table's first row is its header."""

    title: str
    text: str = ""
    draw: Callable[..., Any] | None = None
    table: Sequence[Sequence[Any]] = ()


@dataclass(frozen=True)
class Report:
    """The answer in plain words, then the evidence."""

    title: str
    answers: list[str]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)

    def html(self, command: str) -> str:
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
        return pages.get_template("page.html").render(
            report=self, command=command, version=halfseen.__version__, svg=_svg
        )


def _svg(draw: Callable[..., Any]) -> Markup:
    """The drawing, inline. Its text stays text, which the browser sets in its own fonts."""
    text = io.StringIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "halfseen", "font.size": 11}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(7, 4), layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
