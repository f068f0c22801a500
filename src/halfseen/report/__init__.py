"""The report: one self-contained HTML page."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
from markupsafe import Markup

from halfseen._base.arrays import State
from halfseen._parallel.forks import run_forked
from halfseen.plot.style import ELASTIC

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WITH_INTERVAL = re.compile(r"([-+]?\d\S*(?: points)?) (\(.* to .*\))")


@dataclass(frozen=True)
class Section:
    """A heading, some text, and a plot or a table. The table's first row is its header."""

    title: str
    text: str = ""
    draw: Callable[..., Any] | None = None
    table: Sequence[Sequence[Any]] = ()
    items: Sequence[str] = ()
    height: float = 3.6
    """Of the plot, in inches, unless it sets its own to fit its lines."""
    is_diagnostic: bool = False
    """Whether it is folded away until the reader asks for it."""


@dataclass(frozen=True)
class Passage:
    """Part of a report: sentences for its answer, which the command prints too, and sections."""

    answers: Sequence[str] = ()
    sections: Sequence[Section] = ()
    picture: Section | None = None
    """The one of them whose plot belongs on the first screen."""


@dataclass(frozen=True)
class Report:
    """The answer in plain words, then the evidence."""

    title: str
    answers: list[str]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)
    headline: str = ""
    """The one thing to take away. It opens the page, with the four that follow."""
    decision: str = ""
    basis: str = ""
    """What kind of data these are."""
    table: Section | None = None
    picture: Section | None = None

    def leading_with(self, section: Section) -> Report:
        """With this section's plot on the first screen. Any table of its stays where it was."""
        rest = [replace(section, text="", draw=None)] * bool(section.table)
        parts = [part for each in self.sections for part in (rest if each is section else [each])]
        return replace(self, picture=section, sections=parts)

    def paragraphs(self) -> list[str]:
        """The first screen and the findings, as plain text."""
        parts = [*map(_one_line, [f"{self.headline} {self.decision}".strip(), *self.answers])]
        if self.table is not None:
            parts.insert(1, f"{_one_line(self.table.title)}\n{_aligned(self.table.table)}")
        return list(filter(None, parts))

    def html(self, facts: State) -> str:
        """``facts`` is the summary, which says what was used and how to repeat it."""
        left_out = facts.get("rows_left_out", 0)
        count = sum(left_out.values()) if isinstance(left_out, dict) else left_out
        drawn = [each for each in (self.picture, *self.sections) if each and each.draw]
        pictures = run_forked([partial(_svg, each) for each in drawn])
        by_section = dict(zip(map(id, drawn), pictures, strict=True))
        pages = jinja2.Environment(loader=jinja2.PackageLoader(__name__, "."), autoescape=True)
        return pages.get_template("page.html").render(
            report=self,
            shown=[each for each in self.sections if not each.is_diagnostic],
            folded=[each for each in self.sections if each.is_diagnostic],
            facts=facts,
            left_out=count,
            svg=lambda section: by_section[id(section)],
            apart=_apart,
        )


def _one_line(text: Any) -> str:
    return " ".join(str(text).splitlines())


def _aligned(table: Sequence[Sequence[Any]]) -> str:
    table = [[_one_line(cell) for cell in row] for row in table]
    widths = [max(len(cell) for cell in column) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def _apart(cell: Any) -> tuple[str, ...]:
    """A cell's figure and any interval, which is set smaller, on a line of its own."""
    found = _WITH_INTERVAL.fullmatch(str(cell))
    return found.groups() if found else (str(cell), "")


def prepare_drawing() -> None:
    """Load Matplotlib's figures and fonts now, so that each forked process need not."""
    _svg(Section("", draw=lambda ax: None))


def figure_of(section: Section) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.2, section.height), layout="constrained", gid=ELASTIC)
    assert section.draw is not None
    section.draw(ax=figure.subplots())
    return figure


def _svg(section: Section) -> Markup:
    """The drawing, inline. Its text stays text, which the browser sets in its own fonts."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    text = io.StringIO()
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "halfseen", "font.size": 12}
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # the user's own may need LaTeX, or be white on white
        matplotlib.rcParams.update(settings)
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        try:
            # savefig would go through the whole drawing once more, to set off the layout.
            canvas = FigureCanvasSVG(figure_of(section))
            canvas.print_svg(text, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        except (ValueError, OverflowError) as error:  # a picture must not cost the whole fit
            warnings.warn(f"{section.title!r} was not drawn: {error}", RuntimeWarning, stacklevel=1)
            return Markup("<p>These values cannot be drawn.</p>")
    drawing = text.getvalue()
    return Markup(drawing[drawing.index("<svg") :])
