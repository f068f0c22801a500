"""How the effect, the class or the propensity runs along one feature: observed and predicted."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.estimator import Estimator
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import Labelled, read_labelling
from halfseen._causal.scenarios import allowing_for, at_ends
from halfseen._causal.score import Score
from halfseen._causal.study import Study, read_study
from halfseen._causal.units import Units
from halfseen._data.design import FLAG, LEVEL, Design
from halfseen._data.encoder import Encoder
from halfseen._data.knots import FEWEST_OUTLIERS
from halfseen._data.tables.dates import moment_of
from halfseen._data.tables.schema import positions_of
from halfseen._data.tables.vectors import require_length
from halfseen.display import one_or_all
from halfseen.errors import InputError
from halfseen.explain.subject import subjects
from halfseen.inference import Estimate, effective_size
from halfseen.pu.base import PUEstimator
from halfseen.typing import Label, OneOrByArm, TableLike, VectorLike

# As many points along a number, levels, and common outlying values as one plot can show.
_MOST_KNOTS, _MOST_LEVELS, _MOST_TIERS = 7, 12, 3
_FEWEST_ROWS = 20  # of the smaller arm, for each point; a level may have a quarter as many


@documented()
@dataclass(frozen=True)
class FeatureCurve(ResultTable):
    """A row for each ``value``: the ``observed`` estimate, and the model's mean ``predicted``.

    For a number, the first ``n_joined`` values are knots, and both curves are straight between
    them. The rest are levels, "missing", or outliers: a common one by its value, others together.

    Attributes
    ----------
    feature : str
        The feature's name.
    quantity : str
        What is estimated along it.
    n_joined : int
        How many of the first values are knots.

    Examples
    --------
    >>> from halfseen import datasets, explain, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> curve = explain.effect_by_feature(model, trial.X, trial.y, trial.treatment, feature=0)
    >>> curve.feature, curve.quantity
    ('x0', 'Effect')
    """

    feature: str
    quantity: str
    n_joined: int


@dataclass(frozen=True)
class Evidence:
    """Some rows, each with a noisy, unbiased ``signal`` of what the model has ``predicted``."""

    rows: Any
    signal: Array
    weight: Array
    groups: Array | None
    strata: Array
    predicted: Array
    limits: tuple[float, float]
    quantity: str
    scenarios: Callable[[], Iterable[list[Array]]] = tuple


@documented(TRIAL)
def effect_by_feature(
    model: Estimator,
    X: TableLike,
    y: VectorLike,
    treatment: VectorLike | None = None,
    *,
    feature: str | int,
    of: Label | None = None,
    level: float = 0.95,
    **options: object,
) -> OneOrByArm:
    """The mean CATE, class probability or propensity of the rows at each value of a feature.

    The observed uplift and its band come from the trial alone, so they check the model. For PU, the
    observed class takes the model's propensity as right, and the other way round.

    Parameters
    ----------
    model, of
        As in :func:`contributions`.
    y, treatment
        The outcomes and arms; for a PU model, just the labels.
    feature
        A column's name or position.
    **options
        ``sample_weight``, ``groups`` and, for uplift, ``propensity``.

    Returns
    -------
    FeatureCurve, or a dict of them by arm

    Examples
    --------
    >>> from halfseen import datasets, explain, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> curve = explain.effect_by_feature(model, trial.X, trial.y, trial.treatment, feature=0)
    >>> print(curve[0]["predicted"] < 0 < curve[-1]["predicted"])
    True
    """
    chosen = subjects(model, of)
    (position,) = positions_of([feature], model._encoder.schema.names, "feature")
    with model._reading(X) as design:
        if isinstance(model, PUEstimator):
            weight, groups = options.pop("sample_weight", None), options.pop("groups", None)
            if treatment is not None or options:
                raise InputError("A PU model takes only X, the labels, sample_weight and groups.")
            rows = read_labelling(y, model.pos_label_, weight, groups, X=X)
            require_length(len(rows), len(design), "y")
            both = model._positive(design), model._propensity(design)
            found = {key: label_evidence(rows, *both, key) for key in chosen}
        else:
            settings: Any = {
                "X": X,
                "control": model.control_,
                "pos_label": model.pos_label_,
                "baseline": model.baseline,
            }
            study = read_study(y, treatment, settings | options)
            found = {
                arm: trial_evidence(study, study.chosen_arms(arm)[0], each(design))
                for arm, each in chosen.items()
            }
        curves = {
            key: curve_of(each, design, model._encoder, position, level)
            for key, each in found.items()
        }
    return one_or_all(curves)


def trial_evidence(study: Study, arm: int, predicted: Array) -> Evidence:
    c = study.contrast(arm)
    limits = (-1.0, 1.0) if c.pair.is_chance else (-np.inf, np.inf)
    return Evidence(
        c.rows,
        c.effect,
        c.weight,
        c.pair.groups,
        c.pair.arm,
        predicted[c.rows],
        limits,
        "Effect",
        lambda: at_ends(c.pair.versions(), lambda pair: c.at(pair).effect),
    )


def label_evidence(rows: Labelled, positive: Array, propensity: Array, of: str) -> Evidence:
    """Labels over propensities count the positives, and labels over positives the propensity."""
    own, other = (positive, propensity) if of == "class" else (propensity, positive)
    other = other.clip(1e-9)
    weight = rows.weight * other
    return Evidence(
        slice(None),
        rows.labelled / other,
        weight / weight.sum(),
        rows.groups,
        np.zeros(len(rows), int),
        own,
        (0, 1),
        "Chance of being positive" if of == "class" else "Chance of a label, if positive",
    )


def curve_of(
    evidence: Evidence, design: Design, encoder: Encoder, position: int, level: float = 0.95
) -> FeatureCurve:
    """Least squares on one tent for each knot, or one flag for each level."""
    name = encoder.schema.names[position]
    own = design.without_frame().of_features([position]).take(evidence.rows)
    if own.width == 0:
        adjusts = position in encoder.schema.adjusters
        why = "only adjusts the model" if adjusts else "was left out of the model as an identifier"
        raise InputError(f"{name!r} {why}.", "Name a feature.")
    fewest = _FEWEST_ROWS * len(own) / np.bincount(evidence.strata).min()
    if own.layout.role[0] == LEVEL:
        (values, basis), n_joined = _levels(own, encoder.schema.level_names(position), fewest), 0
    else:
        values, basis, n_joined = _knots(own, encoder, position, fewest)
    weighted = basis.T * evidence.weight
    inverse = np.linalg.pinv(weighted @ basis)
    predicted = np.clip(inverse @ (weighted @ evidence.predicted), *evidence.limits).tolist()
    units = Units.of(evidence.weight, evidence.groups, evidence.strata)

    def observed(signal: Array) -> list[Estimate]:
        fitted, found = inverse @ (weighted @ signal), []
        residual = signal - basis @ fitted
        noise = evidence.weight**2 @ residual**2 / (evidence.weight @ evidence.weight)
        for line, value in zip(inverse, fitted, strict=True):
            leverage = weighted.T @ line
            score = Score(value + residual, leverage, units, effective_size(leverage))
            # Where a rare outcome happens not to occur, the rows' own noise is far too small.
            score = replace(score, least_variance=0.5 * noise * (leverage @ leverage))
            found.append(score.estimate(level).clipped(*evidence.limits))
        return found

    estimates = allowing_for(evidence.scenarios(), evidence.signal, observed)
    rows = [
        {"value": value, "observed": estimate, "predicted": mean}
        for value, estimate, mean in zip(values, estimates, predicted, strict=True)
    ]
    return FeatureCurve(rows, name, evidence.quantity, n_joined)


def _levels(own: Design, levels: list[str], fewest: float) -> tuple[list[Any], Any]:
    """The commonest levels, and the others together if they are enough."""
    codes = own.sparse.indices
    counts = np.bincount(codes)
    shown = np.sort(
        np.argsort(-counts, kind="stable")[
            : max(1, min(_MOST_LEVELS, (counts >= fewest / 4).sum()))
        ]
    )
    flags = np.column_stack([codes[:, None] == shown, ~np.isin(codes, shown)])
    names = [*(levels[code] for code in shown), "other"]
    count = len(names) - (flags[:, -1].sum() < fewest / 4)
    return names[:count], 1.0 * flags[:, :count]


def _knots(
    own: Design, encoder: Encoder, position: int, fewest: float
) -> tuple[list[Any], Any, int]:
    slot = encoder.schema.numeric.index(position)
    numbers = own.numbers()[:, 0].astype(float) * encoder.divisor[slot] + encoder.shift[slot]
    low, high = encoder.knots[slot].bulk if slot in encoder.knots else (-np.inf, np.inf)
    is_date, least = position in encoder.schema.dates, max(fewest / 4, FEWEST_OUTLIERS)
    is_gap = own.stored_margins(0.0, 1.0 * (own.layout.role == FLAG)) > 0
    is_bulk = ~is_gap & (numbers >= low) & (numbers <= high)
    known = numbers[is_bulk]
    count = int(np.clip(np.sqrt(len(known) / fewest), 2, _MOST_KNOTS))
    knots = (
        np.unique(np.quantile(known, np.linspace(0.01, 0.99, count), method="nearest"))
        if len(known)
        else known
    )
    if len(knots) == 1:  # a rare flag, or nearly always zero
        knots = np.unique([known.min(), known.max()])
    tents = [np.interp(numbers, knots, peak) * is_bulk for peak in np.eye(len(knots))]
    # On the bulk's axis, outliers would squeeze it into a point.
    apart = {"missing": is_gap} if is_gap.sum() >= fewest / 4 or is_gap.all() else {}
    for word, is_far in (("low", numbers < low), ("high", numbers > high)):
        tiers, sizes = np.unique(numbers[is_far], return_counts=True)
        commonest = np.sort(np.argsort(-sizes, kind="stable")[:_MOST_TIERS])
        for tier in tiers[commonest[sizes[commonest] >= least]]:
            shown = _shown(tier, is_date)
            apart[str(shown) if is_date else f"{shown:.12g}"] = numbers == tier
            is_far = is_far & (numbers != tier)
        if is_far.sum() >= least:
            apart[f"{word} outliers"] = is_far
    apart = apart if tents or apart else {"outliers": ~is_gap}
    values = [*(_shown(knot, is_date) for knot in knots), *apart]
    return values, 1.0 * np.column_stack([*tents, *apart.values()]), len(knots)


def _shown(value: float, is_date: bool) -> Any:
    return moment_of(value).replace(microsecond=0) if is_date else float(f"{value:.12g}")
