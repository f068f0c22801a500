"""What the prior rests on: a test of constant labelling, and the prior under other assumptions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import special
from sklearn.utils.validation import check_is_fitted

from halfseen._base.docstrings import documented
from halfseen._base.parameters import PU
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import Labelled, read_labelling
from halfseen._data.design import Design
from halfseen._data.encoder import MOST_EXACT_SPARSE, learn_encoder
from halfseen._data.tables.schema import positions_of
from halfseen._engines.linear.fitting import warn_if_unconverged
from halfseen._engines.linear.penalty import design_effect
from halfseen._engines.linear.problem import Problem
from halfseen._engines.linear.solver import minimise
from halfseen._engines.objectives import Labelling, Squared, label_log_likelihoods, sigmoid
from halfseen._parallel.partitions import use_threads
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.pu.base import PUEstimator
from halfseen.pu.likelihood import fit_labels
from halfseen.pu.weighted import PropensityWeighted
from halfseen.typing import Columns, Label, TableLike, VectorLike

# Keeps the tested coefficients finite, and is too weak to change the statistic's distribution.
_SLIGHT_PENALTY = 0.1
ANCHORS = ("prior", "propensity", "audit")


@documented()
@dataclass(frozen=True)
class ScarTest(Estimate):
    """The gain in log-likelihood per row from letting the propensity vary, from :func:`scar_test`.

    Attributes
    ----------
    statistic, freedom
        The likelihood ratio statistic that gives the ``p_value``, and its degrees of freedom.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> pu.scar_test(data.X, data.s, [2, 3]).freedom
    2
    """

    statistic: float
    freedom: int


@documented(PU)
@use_threads(-1)
def scar_test(
    X: TableLike,
    s: VectorLike,
    propensity_features: Columns,
    *,
    pos_label: Label | None = None,
    sample_weight: VectorLike | None = None,
    groups: VectorLike | None = None,
    baseline: Columns | None = None,
) -> ScarTest:
    """Test SCAR, a constant propensity, against SAR, one that depends on ``propensity_features``.

    The test assumes that the class is logistic in the features: a curved effect on the class can
    pass for an effect on labelling. It has little power where the features separate the classes
    weakly, so a large p-value is no reason to assume SCAR, or to narrow the prior's range.

    Parameters
    ----------
    propensity_features
        The columns of ``X`` on which labelling may depend.

    Returns
    -------
    ScarTest

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> print(pu.scar_test(data.X, data.s, propensity_features=[2, 3]).p_value < 0.01)
    True
    """
    rows = read_labelling(s, pos_label, sample_weight, groups, X=X)
    encoder, design = learn_encoder(X, rows.weight, baseline)
    positions = positions_of(propensity_features, encoder.schema.names, "propensity_features")
    return scar_test_of(design, positions, rows)


def scar_test_of(design: Design, positions: list[int], rows: Labelled) -> ScarTest:
    rows = replace(rows, weight=rows.weight / rows.weight.mean())
    columns, objective = design.of_features(positions), Labelling(rows.labelled, rows.weight)
    if not 0 < np.count_nonzero(columns.layout.spread) <= MOST_EXACT_SPARSE:
        raise InputError(
            f"The propensity features make {np.count_nonzero(columns.layout.spread):,} columns.",
            f"Name features that vary between rows, with up to {MOST_EXACT_SPARSE} numbers and "
            "levels in all.",
        )
    constant = Problem([design, design.of_features([])], objective)
    varying = Problem([design, columns], objective)
    models = fit_labels(design, constant.designs[1], rows, "auto").models
    penalty = np.concatenate([model.penalty for model in models])
    # Shrinking these features' effect on the class would leave the rest for the propensity to find.
    penalty[1:-1][np.isin(design.layout.source, positions)] = _SLIGHT_PENALTY
    null = minimise(constant, penalty, np.concatenate([model.parameters for model in models]))
    added = np.zeros(columns.width)
    full = minimise(
        varying, np.append(penalty, added + _SLIGHT_PENALTY), np.append(null.parameters, added)
    )
    warn_if_unconverged(full)
    noise = objective.weight_noise()
    if rows.groups is not None:
        noise *= design_effect(varying, full.parameters, rows.groups, margin=1)
    statistic = max(2 * (null.loss - full.loss) / noise, 0.0)
    exact = replace(columns, layout=replace(columns.layout, n_exact=columns.width))
    information = Problem([exact], Squared(rows.labelled, rows.weight)).curvature(
        np.zeros(1 + columns.width)
    )
    freedom = int(np.linalg.matrix_rank(information.block, rtol=1e-5, hermitian=True)) - 1
    before, after = (
        label_log_likelihoods(
            np.prod([sigmoid(m) for m in problem.margins(fit.parameters)], axis=0), rows.labelled
        )
        for problem, fit in ((constant, null), (varying, full))
    )
    gain = replace(
        rows.mean(after - before), p_value=float(special.chdtrc(max(freedom, 1), statistic))
    )
    return ScarTest(**gain.to_dict(), statistic=statistic, freedom=freedom)


def prior_sensitivity(model: PUEstimator) -> ResultTable:
    """The class prior of a fitted model, under assumptions that fit the labels just as well.

    The labels fix only the product of the class probability and the propensity. A model takes the
    most typical rows to be surely positive, and every positive to have some chance of a label. The
    table's ``assumption`` and ``prior`` show what follows if either is false. The prior never falls
    below the share of labelled rows. What the model's anchor makes needless is left out, so that an
    audit or a given prior leaves only the line "as fitted".

    Parameters
    ----------
    model
        A fitted PU model.

    Returns
    -------
    ResultTable
        With ``assumption`` and ``prior``.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.LinearSAR([2, 3]).fit(data.X, data.s)
    >>> last = pu.prior_sensitivity(model)[-1]
    >>> last["assumption"], round(last["prior"].estimate / model.prior_, 1)
    ('50% of positives are never labelled', 2.0)
    """
    check_is_fitted(model)
    footing, cases = footing_of(model), {"as fitted": 1.0}
    if footing == "form":
        cases |= {
            f"even the most typical rows are only {c:.0%} positive": c for c in (0.9, 0.7, 0.5)
        }
    if footing not in ("prior", "audit"):
        cases |= {f"{h:.0%} of positives are never labelled": 1 / (1 - h) for h in (0.1, 0.25, 0.5)}
    # In a case-control sample the prior is of the unlabelled rows, which may hold no positive.
    prior, least = model.prior_estimate_, 0.0 if model.case_control else model.label_rate_
    table = []
    for name, by in cases.items():
        moved = prior if by == 1 else prior.times(by).clipped(least, 1)
        moved = replace(moved, high=1.0) if is_unbounded(model) else moved
        table.append({"assumption": name, "prior": moved})
    return ResultTable(table)


def footing_of(model: Any) -> str:
    """What any fitted model's prior rests on, in the words of ``AutoPU.footing_``."""
    if isinstance(model, PropensityWeighted):
        return "propensity"
    is_given = isinstance(getattr(model, "prior", None), Real)
    return getattr(model, "footing_", "prior" if is_given else "form")


def is_unbounded(model: Any) -> bool:
    """Whether its prior has only a lower bound."""
    return getattr(model, "labelling", None) == "increasing" and footing_of(model) not in ANCHORS
