"""What the jobs return."""

from __future__ import annotations

import copy
import html
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.outputs import atomic_path
from halfseen._base.version import VERSION
from halfseen._parallel.blocks import stored
from halfseen.analysis.choices import Run
from halfseen.analysis.notes import in_python_terms, pass_on
from halfseen.analysis.saving import save_results
from halfseen.display import Result, rows_html
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.typing import FilePath, Findings, FittedModel

if TYPE_CHECKING:
    from halfseen.policy import Targeting
    from halfseen.report import Report


@dataclass(frozen=True, repr=False)
class Rows(Result):
    """A line for each row used, in input order. ``rows["uplift"]`` is one column.

    Attributes
    ----------
    table : mapping
        The columns by name; ``row`` counts from 1. There are none where rows on a cluster have gone
        straight to ``out``.
    n_rows : int
        The number of rows.
    notes : list of str
        The warnings.

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit({"age": trial.X[:, 0]}, trial.y, trial.treatment)
    >>> list(halfseen.score(model, pa.table({"age": [-1.5, 1.5]})).columns())
    ['row', 'uplift']
    """

    table: Mapping[str, Array]
    n_rows: int
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.table[name])

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {', '.join(self.table)}>"

    def columns(self) -> dict[str, Any]:
        return {name: self[name] for name in self.table}

    def _html(self, title: str) -> str:
        return rows_html("", self.table)


@documented()
@dataclass(frozen=True, repr=False, kw_only=True)
class Targets(Rows):
    """Whom to treat: rows with ``treat``, ``arm`` and the uplift. ``str`` tells the gain.

    Attributes
    ----------
    plan : Targeting
        The decisions, with their cost and the gain at other budgets.
    gain : Estimate or None
        Over treating no one: measured on a new trial, or else forecast from the training trial's
        held-out rows. None where the model has no such rows, or the new ones have drifted.
    paragraphs : list of str
        What ``str`` tells.

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit({"age": trial.X[:, 0]}, trial.y, trial.treatment)
    >>> chosen = halfseen.target(model, pa.table({"age": [0.5, -1.5, 1.5]}), value=20, cost=1)
    >>> print(chosen.plan.n_treated, chosen.plan.cost)
    2.0 2.0
    """

    plan: Targeting
    gain: Estimate | None
    paragraphs: list[str]

    def __str__(self) -> str:
        return "\n".join(self.paragraphs)


@documented()
@dataclass(frozen=True, repr=False, kw_only=True)
class AuditSheet(Rows):
    """The rows to check, then those checked earlier. ``str`` tells what to do next.

    Attributes
    ----------
    n_new : int
        How many rows there are to check.
    margin : float or None
        The margin of error that the count of hidden positives should then have; None where no row
        needs checking.
    paragraphs : list of str
        What ``str`` tells.

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets
    >>> data = datasets.make_pu(2000, 1, n_propensity_features=0)
    >>> table = pa.table({"x": data.X[:, 0], "s": data.s})
    >>> result = halfseen.analyze_pu(table, label="s", scar=True, features="x", method="linear-sar")
    >>> print(halfseen.audit(result, margin=50).margin <= 50)
    True
    """

    n_new: int
    margin: float | None
    paragraphs: list[str]

    def __str__(self) -> str:
        return "\n".join(self.paragraphs)


@dataclass(frozen=True, repr=False)
class Analysis:
    """All that a command finds. ``str`` gives its answer, and a notebook shows its report.

    Attributes
    ----------
    model
        The estimator, fitted on all rows; None from :func:`halfseen.evaluate`.
    scores : Rows
        Out of sample, as in scores.csv. None from ``evaluate``.
    findings
        What the report is drawn from, such as ``evidence``, ``decision`` and ``balance``.
    notes : list of str
        The warnings.

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets
    >>> trial = datasets.make_uplift(2000, 3)
    >>> table = pa.table({"guess": trial.uplift, "arm": trial.treatment, "y": trial.y})
    >>> result = halfseen.evaluate(table, score="guess", treatment="arm", outcome="y", good=1)
    >>> result.summary()["rows"], "Qini" in result.to_html()
    (2000, True)
    >>> result.save("results")
    """

    findings: Findings
    model: FittedModel
    scores: Rows | None
    notes: list[str]
    _report: Report
    _figures: State
    _run: Run

    def summary(self) -> State:
        """The findings as plain values.

        Returns
        -------
        dict
            What summary.json holds.
        """
        facts = {"notes": self.notes, "command": self._run.command, "version": VERSION}
        return copy.deepcopy(self._figures | facts | {"seed": self._run.seed})

    def to_html(self, path: FilePath | None = None) -> str:
        """The report, as one self-contained page.

        Parameters
        ----------
        path
            A file to write it to as well.

        Returns
        -------
        str
        """
        page = replace(self._report, notes=self.notes).html(self.summary())
        if path is not None:
            with atomic_path(path) as temporary:
                temporary.write_text(page, encoding="utf-8")
        return page

    def save(self, folder: FilePath, overwrite: bool = False) -> None:
        """Write the files that the command would.

        Parameters
        ----------
        folder
            Where to put them.
        overwrite
            Whether earlier results may be replaced.
        """
        if self.scores is not None and not self.scores.table:
            raise InputError(f"The scores went to {self._run.out}.", "Copy that folder.")
        with in_python_terms():
            pass_on(save_results(replace(self._run, out=Path(folder), overwrite=overwrite), self))

    @property
    def paragraphs(self) -> list[str]:
        return self._report.paragraphs()

    def __str__(self) -> str:
        return "\n\n".join(self.paragraphs)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles stay apart from the notebook's.
        style = "width: 100%; height: 45em; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'


def finished(
    run: Run,
    findings: Any,
    report: Report,
    notes: list[str],
    model: Any = None,
    scores: Mapping[str, Array] | None = None,
) -> Analysis:
    """The result, written to any ``run.out``. Call it while the table is open."""
    if model is not None:
        model.notes_ |= {"missing": run.form.missing, "codes": run.form.codes}
    # The result must not keep the user's data frame alive.
    kept = replace(run, table=run.table if isinstance(run.table, Path) else None, client=None)
    rows = None if scores is None else Rows(scores, len(scores["row"]))
    result = Analysis(findings, model, rows, notes, report, findings.summary(), kept)
    if run.out is not None:
        result = replace(result, notes=[*notes, *save_results(run, result)])
    return result if scores is None else replace(result, scores=lasting(run, scores))


def lasting(run: Run, table: Mapping[str, Array]) -> Rows:
    """The rows in a form that outlives the job, whose blocks on a cluster end with it."""
    if run.client is None:
        kept = dict(zip(table, stored(list(table.values())), strict=True))
    else:
        kept = {} if run.out else {name: values[0:] for name, values in table.items()}
    return Rows(kept, len(table["row"]))
