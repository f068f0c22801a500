"""The commands' whole jobs, from a data frame or a file. ``halfseen`` offers each by its name.

Every option of a command is a keyword here, with underscores for dashes. Where the command takes
A,B a list will do, and for ARM=A,ARM=B a dict. :class:`~halfseen.typing.ColumnOptions` lists the
keywords that the jobs share.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack

from halfseen._base.docstrings import documented
from halfseen._base.parameters import JOB
from halfseen.analysis.choices import (
    ColumnChoice,
    FollowUpChoice,
    LabelChoice,
    Money,
    RecordingChoice,
    TrialChoice,
    chosen,
    option_text,
    recording_keyword,
    run_of,
)
from halfseen.analysis.notes import in_python_terms, pass_on
from halfseen.analysis.results import Analysis, AuditSheet, Rows, Targets
from halfseen.errors import InputError
from halfseen.typing import (
    ColumnOptions,
    Columns,
    FilePath,
    Label,
    RunOptions,
    Setting,
    TableLike,
    TrialOptions,
)

if TYPE_CHECKING:
    from halfseen._base.estimator import Estimator

__all__ = [
    "Analysis",
    "AuditSheet",
    "Rows",
    "Targets",
    "analyze_pu",
    "analyze_uplift",
    "audit",
    "evaluate",
    "score",
    "target",
]

_COLUMNS = [each.name for each in fields(ColumnChoice)]
_OF_A_TRIAL = set(TrialOptions.__annotations__)
Given = ParamSpec("Given")
Outcome = TypeVar("Outcome", bound=Analysis | Rows)


def _job(function: Callable[Given, Outcome]) -> Callable[Given, Outcome]:
    """Record the call, and word its errors and warnings for Python."""

    @wraps(function)
    def wrapped(*args: Given.args, **keywords: Given.kwargs) -> Outcome:
        inspect.signature(function).bind(*args, **keywords)
        if "command" not in keywords:
            typed = (f", {k}={v!r}" for k, v in keywords.items() if k not in ("table", "model"))
            keywords["command"] = f"halfseen.{function.__name__}(table{''.join(typed)})"
        with in_python_terms():
            result = function(*args, **keywords)
        pass_on(result.notes)
        return result

    return wrapped


def _trial_of(given: dict[str, Any]) -> TrialChoice:
    return replace(
        chosen(TrialChoice, given),
        money=chosen(Money, given),
        follow_up=chosen(FollowUpChoice, given),
        recording=chosen(RecordingChoice, given, recording_keyword),
    )


@documented(JOB)
@_job
def analyze_uplift(
    table: TableLike | FilePath,
    *,
    treatment: str,
    outcome: str | None = None,
    control: Label | None = None,
    good: Setting | None = None,
    propensity: Setting | None = None,
    split_by: str | None = None,
    method: str | None = None,
    **options: Unpack[TrialOptions],
) -> Analysis:
    """Find out whether a treatment helps, and whom: all that ``halfseen uplift`` does.

    Parameters
    ----------
    split_by
        A column by which to also fit on the earlier rows, and validate on the later.
    method
        "auto" by default, or "two-model", "class-transform", "co-training", "tree", "forest",
        "boost", "s-learner", "x-learner", "r-learner" or "dr-learner".
    **options
        The trial's design, follow-up and prices, the columns' roles, and how to read and write
        files: see :class:`~halfseen.typing.TrialOptions`.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets
    >>> trial = datasets.make_uplift(2000, 3)
    >>> table = pa.table({"age": trial.X[:, 0], "offer": trial.treatment, "bought": trial.y})
    >>> roles = {"treatment": "offer", "outcome": "bought", "good": 1, "features": ["age"]}
    >>> result = halfseen.analyze_uplift(table, **roles, method="two-model")
    >>> round(result.summary()["effects"]["1"]["estimate"], 2)
    0.07
    """
    given = {**locals(), **options}
    from halfseen.analysis.uplift import run_uplift

    run, columns = run_of(table, options, _OF_A_TRIAL), chosen(ColumnChoice, options)
    return run_uplift(run, _trial_of(given), columns, method)


@documented(JOB)
@_job
def analyze_pu(
    table: TableLike | FilePath,
    *,
    label: str,
    positive: Label | None = None,
    propensity_features: Columns | None = None,
    propensity: Setting | None = None,
    scar: bool = False,
    labelling: str = "constant",
    prior: float | str | tuple[float, float] | None = None,
    audited: FilePath | None = None,
    audit_probability: str | None = None,
    reviewed: FilePath | None = None,
    precision: float | None = None,
    case_control: bool = False,
    method: str | None = None,
    **options: Unpack[ColumnOptions],
) -> Analysis:
    """Find the positives that were never labelled: all that ``halfseen pu`` does.

    Parameters
    ----------
    propensity_features
        The columns on which labelling depends (SAR).
    propensity
        A positive's known chance of a label, as a number or a column.
    scar
        Whether every positive has the same chance of a label. Give one of these three.
    labelling : {"constant", "increasing"}
        With "increasing", clearer positives have a higher chance of a label.
    prior
        The known share of positives, or its range.
    audited
        A column, or a filled-in sheet, with the true class of a random sample of the rows.
    audit_probability
        The column with each audited row's chance of being drawn, if those differ.
    reviewed
        A column or a sheet with the true class of rows that were checked in any order.
    precision
        Select a list that aims at this share of positives. About nine in ten reach it.
    case_control
        Whether the positives are a separate sample.
    method
        "auto" by default, or "linear-sar", "sar-em", "stratified-scar", "boosted-sar",
        "propensity-weighted", "elkan-noto", "non-negative" or "bagging".

    Returns
    -------
    Analysis

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets
    >>> data = datasets.make_pu(2000, 1, n_propensity_features=0)
    >>> table = pa.table({"x": data.X[:, 0], "s": data.s})
    >>> result = halfseen.analyze_pu(table, label="s", scar=True, features="x", method="linear-sar")
    >>> print(f"{result.summary()['prior']['estimate']:.2f}, truly {data.y.mean():.2f}")
    0.39, truly 0.38
    """
    labels = chosen(LabelChoice, locals())
    from halfseen.analysis.pu import run_pu

    return run_pu(run_of(table, options, _COLUMNS), labels, chosen(ColumnChoice, options), method)


@documented(JOB)
@_job
def audit(
    results: Analysis | FilePath,
    *,
    margin: float | str | None = None,
    rows: int | None = None,
    out: FilePath | None = None,
    seed: int = 0,
    overwrite: bool = False,
    command: str = "",
) -> AuditSheet:
    """Draw the unlabelled rows to check next, as ``halfseen audit`` does.

    Parameters
    ----------
    results
        What :func:`analyze_pu` returned, or the folder that it wrote.
    margin
        The wanted margin of error, as 50 for the count of hidden positives or "2%" for the share.
    rows
        Or else the number of rows to draw.
    out, seed, overwrite, command
        See :class:`~halfseen.typing.RunOptions`.

    Returns
    -------
    AuditSheet

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets
    >>> data = datasets.make_pu(2000, 1, n_propensity_features=0)
    >>> table = pa.table({"x": data.X[:, 0], "s": data.s})
    >>> result = halfseen.analyze_pu(table, label="s", scar=True, features="x", method="linear-sar")
    >>> halfseen.audit(result, rows=100).n_new
    100
    """
    from halfseen.analysis.pu_audit import run_audit

    options = {"out": out, "seed": seed, "overwrite": overwrite, "command": command}
    return run_audit(run_of(results, options, []), margin, rows)


@documented(JOB)
@_job
def evaluate(
    table: TableLike | FilePath,
    *,
    score: Setting,
    treatment: str | None = None,
    control: Label | None = None,
    outcome: str | None = None,
    good: Setting | None = None,
    label: str | None = None,
    positive: Label | None = None,
    compare: Setting | None = None,
    folds: str | None = None,
    propensity: Setting | None = None,
    **options: Unpack[TrialOptions],
) -> Analysis:
    """Judge anyone's scores, on a trial or on labels, as ``halfseen evaluate`` does.

    Parameters
    ----------
    score
        The column of scores, or a dict of columns by arm.
    compare
        A second uplift score to test against.
    folds
        The column with each row's fold, if the scores were cross-fitted on these rows.
    propensity
        The known chance of treatment or, with ``label``, of a label.
    **options
        The trial's design, follow-up and prices, the columns' roles, and how to read and write
        files: see :class:`~halfseen.typing.TrialOptions`.

    Returns
    -------
    Analysis
        It has no ``model`` and no ``scores``.

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets
    >>> trial = datasets.make_uplift(2000, 3)
    >>> table = pa.table({"guess": trial.uplift, "arm": trial.treatment, "y": trial.y})
    >>> result = halfseen.evaluate(table, score="guess", treatment="arm", outcome="y", good=1)
    >>> result.summary()["qini"]["1"]["low"] > 0
    True
    """
    given = {**locals(), **options}
    from halfseen.analysis.evaluation import evaluate_pu, evaluate_uplift

    run = run_of(table, options, _OF_A_TRIAL - {"id"})
    columns, own = chosen(ColumnChoice, options), option_text(score, "score")
    trial = _trial_of(given)
    if label is None:
        return evaluate_uplift(run, trial, columns, own, folds)
    if replace(trial, propensity=None) != TrialChoice() or columns.has_features or folds:
        raise InputError("--label goes only with --positive, --propensity, --groups and --weight.")
    return evaluate_pu(run, chosen(LabelChoice, given), columns, own)


@documented(JOB)
@_job
def score(
    model: Estimator | FilePath,
    table: TableLike | FilePath,
    *,
    interval: bool = False,
    outcomes: bool = False,
    label: str | None = None,
    positive: Label | None = None,
    allow_drift: bool = False,
    **options: Unpack[RunOptions],
) -> Rows:
    """Score new rows with a model or a model file, as ``halfseen score`` does.

    Parameters
    ----------
    interval
        Whether to add a 95% interval for each uplift.
    outcomes
        Whether to add each arm's expected outcome.
    label
        The column that marks the known positives. It adds ``hidden`` and its rank.
    **options
        See :class:`~halfseen.typing.RunOptions`.

    Returns
    -------
    Rows

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit({"age": trial.X[:, 0]}, trial.y, trial.treatment)
    >>> halfseen.score(model, pa.table({"age": [-1.5, 1.5]}))["uplift"].round(2)
    array([-0.04,  0.13])
    """
    from halfseen.analysis.scoring import run_score

    run = run_of(table, options, ["id", "as_of"])
    labels = None if label is None else chosen(LabelChoice, {"label": label, "positive": positive})
    return run_score(
        run, model, chosen(ColumnChoice, options), allow_drift, interval, outcomes, labels
    )


@documented(JOB)
@_job
def target(
    model: Estimator | FilePath,
    table: TableLike | FilePath,
    *,
    budget: float | None = None,
    max_treated: Setting | None = None,
    cost: Setting | None = None,
    value: Setting | None = None,
    conversion_cost: Setting | None = None,
    holdout: float | str | None = None,
    explore: float | str | None = None,
    treatment: str | None = None,
    strata: Columns | None = None,
    missing_outcome: str | None = None,
    propensity: Setting | None = None,
    observational: bool = False,
    allow_drift: bool = False,
    **options: Unpack[ColumnOptions],
) -> Targets:
    """Choose whom to treat under a budget, with the gain, as ``halfseen target`` does.

    Parameters
    ----------
    budget
        The most to spend: money if there is a ``cost``, and else people.
    holdout
        Leave this random share of the chosen untreated, such as "10%".
    explore
        Give this random share of everyone a random arm, such as "5%".
    treatment
        The column with each row's arm, to measure the gain on a new trial.
    **options
        Those of :class:`~halfseen.typing.RunOptions` and, for a new trial, ``groups``, ``exclude``
        and ``baseline``.

    Returns
    -------
    Targets

    Examples
    --------
    >>> import halfseen
    >>> import pyarrow as pa
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit({"age": trial.X[:, 0]}, trial.y, trial.treatment)
    >>> halfseen.target(model, pa.table({"age": [0.5, -1.5, 1.5]}), budget=1, value=1)["treat"]
    array([0, 0, 1])
    """
    given = dict(locals())
    from halfseen.analysis.targeting import run_target

    run = run_of(table, options, ["id", "groups", "exclude", "baseline", "as_of"])
    money, design = chosen(Money, given), chosen(TrialChoice, given)
    columns, has_seed = chosen(ColumnChoice, options), options.get("seed") is not None
    return run_target(run, model, money, columns, design, allow_drift, has_seed)
