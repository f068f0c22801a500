"""Effects by stratum of baseline risk, on the scales of differences and of ratios."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np
from scipy import special

from halfseen._base.arrays import Array
from halfseen._base.docstrings import documented
from halfseen._base.parameters import TRIAL
from halfseen._base.ranks import ranks_within
from halfseen._base.results import ResultTable
from halfseen._causal.nuisances import Nuisances
from halfseen._causal.score import Score
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._data.tables.vectors import read_numbers
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.effects.arms import means_of
from halfseen.effects.average import as_effect, opposite, scored_effect
from halfseen.effects.cells import Cell, Cells, cell_of
from halfseen.effects.estimands import Effect, OutOfRange
from halfseen.effects.subgroups import cell_counts
from halfseen.errors import InputError
from halfseen.inference import ALPHA, Estimate
from halfseen.typing import Label, OneOrByArm, VectorLike

_MOST_STRATA = 20  # each needs enough rows of both arms for an effect of its own
# A model of noise alone shows a gradient of risk up to about this z-score.
_CHANCE_GRADIENT = 2.5


@dataclass(frozen=True)
class RiskStrata(Result):
    """One arm's effect by stratum of baseline risk, from :func:`risk_strata`.

    Attributes
    ----------
    table : ResultTable
        From the lowest ``stratum`` up: its mean ``predicted`` risk, the counts of
        :func:`subgroup_effects`, ``control_mean``, ``treated_mean``, ``difference`` and ``ratio``.
        A ratio that does not exist is NaN.
    difference_p_value, ratio_p_value, odds_p_value : float or None
        The tests that the effect is the same in all strata, on each scale that applies.
    discriminates : bool
        Whether the controls' outcome clearly rises from stratum to stratum.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> found = effects.risk_strata(trial.y, trial.treatment, risk=trial.X[:, 0], n_strata=2)
    >>> found.table["stratum"], found.varies
    ([1, 2], False)
    """

    table: ResultTable
    difference_p_value: float | None
    ratio_p_value: float | None
    odds_p_value: float | None
    discriminates: bool

    @property
    def varies(self) -> bool:
        """Whether the difference is shown to vary with the baseline risk."""
        return self.discriminates and (1 if (p := self.difference_p_value) is None else p) < ALPHA

    @property
    def follows_risk(self) -> bool:
        """Whether it does, although the strata agree with one ratio or one odds ratio."""
        return self.varies and max(self.ratio_p_value or 0, self.odds_p_value or 0) >= ALPHA


@dataclass(frozen=True)
class Risk:
    """Each row's baseline risk and, where that was cross-fitted, its fold."""

    values: Array
    folds: Array | None = None

    @classmethod
    def of(cls, study: Study) -> Risk:
        given = study.nuisances
        if given.predictions is not None:
            return cls(given.predictions[:, 0])
        taken = study.taken
        if study.strata is not None:  # their levels would sort a stratum by its own outcomes
            parts = study.trial, study.design, study.random_state
            given, taken = Nuisances(*parts, estimator=given.estimator), ()
        values, folds = given.outcomes.values[:, 0], given._folds
        for rows in taken:
            values, folds = values[rows], folds[rows]
        return cls(values, folds)

    @cached_property
    def ranks(self) -> Array:
        """From 0 to 1 within each fold: a fold's level of risk falls as its own outcomes rise."""
        return ranks_within(self.values, self.folds)


@documented(TRIAL)
@use_threads(-1)
def risk_strata(
    y: VectorLike,
    treatment: VectorLike,
    *,
    risk: VectorLike | None = None,
    n_strata: int = 4,
    arm: Label | None = None,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> OneOrByArm:
    """The average effect within equal strata of baseline risk, as a difference and as a ratio.

    Parameters
    ----------
    risk : (n,) array
        A risk score made without these outcomes. By default it is the outcome under control,
        cross-fitted on ``X``.
    n_strata
        How many strata; tied risks can leave fewer.

    Returns
    -------
    RiskStrata, or a dict of them by arm

    References
    ----------
    Kent and others (2020), the PATH statement. Abadie, Chingos and West (2018), on the bias of
    strata from a model that saw the row's own outcome.

    Examples
    --------
    >>> from halfseen import datasets, effects
    >>> trial = datasets.make_uplift(2000, 3)
    >>> found = effects.risk_strata(trial.y, trial.treatment, X=trial.X, n_strata=2)
    >>> [round(float(mean), 2) for mean in found.table["control_mean"]]
    [0.14, 0.47]
    """
    if not isinstance(n_strata, int | np.integer) or not 2 <= n_strata <= _MOST_STRATA:
        raise InputError(f"n_strata is {n_strata!r}.", f"Give a number from 2 to {_MOST_STRATA}.")
    study = read_study(y, treatment, options, risk=risk)
    if risk is not None:
        ranked = Risk(read_numbers(risk, len(study.trial), "risk"))
    elif study.design is None and study.nuisances.predictions is None:
        raise InputError("There is nothing to predict the risk from.", "Give X, or risk.")
    else:
        ranked = Risk.of(study)

    def compute(code: int) -> RiskStrata:
        if (found := risk_strata_of(study, code, ranked, n_strata, level)) is None:
            raise InputError(
                "A stratum of risk has too few rows or groups of an arm, or too short a follow-up.",
                "Give a smaller n_strata, or more rows.",
            )
        return found

    return study.for_arms(arm, compute)


def risk_strata_of(
    study: Study,
    arm: int,
    risk: Risk,
    n_strata: int = 4,
    level: float = 0.95,
    is_opposite: bool = False,
) -> RiskStrata | None:
    """None where a stratum is too small. With ``is_opposite``, ratios are the complement's."""
    trial, ranks = study.trial, risk.ranks
    codes = (ranks * n_strata).astype(int)
    masks = [codes == code for code in np.unique(codes[trial.weight > 0])]
    cells: list[Cell] = []
    for inside in masks:
        if not (cell := cell_of(study, arm, inside)):
            return None
        pair = cell[0].contrast(arm, cell[1])
        cells.append((pair.pair, pair.expected))
    means = [means_of(*cell, level=level) for cell in cells]
    heights = np.array([special.ndtri(ranks[inside]).mean() for inside in masks])
    heights -= heights.mean()
    gradient = _gradient(heights, [control for control, _ in means])
    instability = 0.0 if risk.folds is None else _instability(study, gradient)
    loadings = heights * np.sqrt(instability / len(cells))
    differences, p_value = _on_scale(cells, "difference", loadings, level)
    turned = [opposite(*cell) for cell in cells] if is_opposite else cells
    has_ratio = trial.is_bounded or trial.outcome.min() >= 0
    ratios, ratio_p = _on_scale(turned, "ratio", loadings, level, has_ratio)
    odds, odds_p = _on_scale(cells, "odds", loadings, level, trial.is_chance)

    def hides(effects: list[Effect]) -> bool:
        """Whether a test leaves out a stratum with a clear effect, as where no event is left."""
        both = zip(effects, differences, strict=True)
        return any(np.isnan(each.estimate) and own.p_value < ALPHA for each, own in both)

    table = [
        {
            "stratum": k + 1,
            "predicted": float(np.average(risk.values, weights=trial.weight * masks[k])),
        }
        | cell_counts(cell[0], 1)
        | {"control_mean": means[k][0], "treated_mean": means[k][1]}
        | {"difference": differences[k], "ratio": ratios[k]}
        for k, cell in enumerate(cells)
    ]
    tests = p_value, None if hides(ratios) else ratio_p, None if hides(odds) else odds_p
    return RiskStrata(ResultTable(table), *tests, gradient > _CHANCE_GRADIENT)


def _gradient(heights: Array, means: list[Estimate]) -> float:
    """The z-score of the means' trend."""
    error = np.hypot.reduce(heights * [mean.std_error for mean in means])
    return float(heights @ [mean.estimate for mean in means] / error) if error else 0.0


def _instability(study: Study, gradient: float) -> float:
    """The share of the predicted risk that is noise, as that would be for a linear model.

    With p columns and a signal worth s, it is p / (p + s), and the gradient is s / sqrt(p + s).
    """
    assert study.design is not None
    count = int(np.count_nonzero(study.design.layout.spread)) or 1
    square = max(gradient - _CHANCE_GRADIENT, 0) ** 2
    return float(count / (count + (square + np.sqrt(square**2 + 4 * count * square)) / 2))


def _on_scale(
    cells: list[Cell], scale: str, loadings: Array, level: float, applies: bool = True
) -> tuple[list[Effect], float | None]:
    """Each stratum's effect, and the test that they are equal.

    Each fold's controls help to rank the others, which adds to the variance of the controls' trend.
    """
    effects = [Effect(np.nan, np.inf, 0.0, np.inf, 1.0, level, 0.0, scale=scale)] * len(cells)
    scores: list[Score] = []
    added = []
    for k, (pair, expected) in enumerate(cells if applies else []):
        try:
            score = scored_effect(pair, 1, expected, scale=scale)
        except OutOfRange:
            continue
        scores.append(score)
        added.append(loadings[k] * np.sqrt(score.units.spread(score.errors * (pair.arm == 0))[0]))
        wider = replace(score, extra_variance=score.extra_variance + added[-1] ** 2)
        effects[k] = as_effect(wider, pair, level, scale=scale)
    if not scores:
        return effects, None
    joint = Cells.of(scores)
    joint = replace(joint, covariance=joint.covariance + np.outer(added, added))
    return effects, joint.equality_p_value()
