"""A policy as a few rules that a person can apply."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np

from halfseen._base.arrays import Array
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.folds import spread_rows
from halfseen._base.parameters import COMMON, TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._data.encoder import Encoder
from halfseen._data.tables.labels import label_array
from halfseen._data.tables.vectors import read_groups
from halfseen._engines.objectives import Squared
from halfseen._engines.trees.binning import Binner, learn_bins
from halfseen._engines.trees.conditions import conditions_of, joined, with_round_cuts
from halfseen._parallel.blocks import rowwise
from halfseen._parallel.partitions import use_threads
from halfseen.display import Result
from halfseen.errors import InputError
from halfseen.inference import Estimate
from halfseen.learners.terms import EFFECT_PRIOR, TermsLearner
from halfseen.metrics.scores import CrossFitted, indexed_parts, read_scores
from halfseen.policy.tree_search import Node, Search
from halfseen.policy.valuation import PolicyValue, forecast_for, judge_of, terms_for
from halfseen.typing import NumbersByArm, TableLike, VectorLike

# A category with more levels than this makes no rule that a person could apply, and is not used.
_BINS = 32
_LEAST_SHARE = 0.03  # of the people; fewer are not worth a rule
# A split must bring this share of what the scores gain over the best single arm.
_LEAST_GAIN = 0.03
# Predicted gains have no noise to average out, so more rows would not change the rules.
_ROWS_SEARCHED = 20_000
_DEEPEST = 4  # up to sixteen rules, which is already many to apply by hand


@dataclass(frozen=True)
class PolicyTree(Result):
    """Rules that give each person an arm, from :func:`policy_tree`. ``str`` lists them.

    Attributes
    ----------
    table : ResultTable
        Each leaf's ``rule``, its ``arm`` and its ``share`` of the people.
    value, versus_scores
        The gain per person of such rules on rows that had no part in them: over giving everyone the
        control, and over going by the scores themselves. None unless the scores were cross-fitted.

    Examples
    --------
    >>> from halfseen import datasets, policy
    >>> trial = datasets.make_uplift(2000, 3)
    >>> tree = policy.policy_tree(trial.y, trial.treatment, X=trial.X, score=trial.uplift, value=1)
    >>> tree.predict([[2, 2, 0], [-2, -2, 0]])
    array([1, 0])
    """

    table: ResultTable
    value: PolicyValue | None
    versus_scores: Estimate | None
    _root: Node = field(repr=False)
    _binner: Binner = field(repr=False)
    _encoder: Encoder = field(repr=False)
    _arms: list[Any] = field(repr=False)

    @documented(COMMON)
    def predict(self, X: TableLike) -> Array:
        """Apply the rules to new rows.

        Returns
        -------
        (n,) array
            Each row's arm, which :func:`policy_value` takes as a policy.
        """
        codes = self._root.arms(self._binner.transform(self._encoder.design(X)))
        return label_array(self._arms)[codes]

    def __str__(self) -> str:
        return str(self.table)


@documented(TRIAL)
@use_threads(-1)
def policy_tree(
    y: VectorLike,
    treatment: VectorLike,
    *,
    score: VectorLike | None = None,
    value: NumbersByArm | None = None,
    cost: NumbersByArm = 0.0,
    conversion_cost: NumbersByArm | None = None,
    max_depth: int = 2,
    level: float = 0.95,
    **options: Unpack[StudyOptions],
) -> PolicyTree:
    """Learn a policy tree: a few rules on the features whose choice of arms gains the most.

    Parameters
    ----------
    score
        Predicted effects, (n,) or (n, treated arms), for the tree to sum up. With the result of
        :func:`~halfseen.uplift.cross_fit`, its value is measured too. By default, quick models of
        the AIPW scores give them.
    max_depth
        The most conditions in a rule, up to 4.
    **options
        See :class:`~halfseen.effects.StudyOptions`. The features ``X`` are needed.

    Returns
    -------
    PolicyTree

    References
    ----------
    Athey and Wager (2021). Policy learning with observational data.

    Examples
    --------
    >>> from halfseen import datasets, policy
    >>> trial = datasets.make_uplift(2000, 3)
    >>> X, effect = {"is_new": trial.X[:, 0] > 0}, trial.uplift
    >>> tree = policy.policy_tree(trial.y, trial.treatment, X=X, score=effect, value=20, cost=1)
    >>> dict(zip(tree.table["rule"], tree.table["arm"]))
    {'is_new is 0': 0, 'is_new is 1': 1}
    """
    require_count("max_depth", max_depth, 1, most=_DEEPEST)
    if options.get("X") is None:
        raise InputError("A policy tree needs features.", "Give those known beforehand as X=.")
    money: dict[str, Any] = {"value": value, "cost": cost, "conversion_cost": conversion_cost}
    study = read_study(y, treatment, options, score=indexed_parts(score), **money)
    trial, terms = study.trial, terms_for(study.trial, value, cost, conversion_cost)
    given = _smoothed_effects(study) if score is None else score
    scores = read_scores(given, len(trial), trial.arms[1:], trial)
    forecast, grower = forecast_for(study, terms, scores), Grower(study, max_depth)
    tree = grower.tree(forecast.net)
    if not isinstance(score, CrossFitted):
        return tree
    once = read_scores(replace(score, repeats=()), len(trial), trial.arms[1:], trial)
    held_out = grower.held_out(forecast_for(study, terms, once).net, score.folds)
    judge = judge_of(study, terms, scores)
    own, best = judge.chances_of(held_out), judge.chances_of(forecast.best_arms)
    measured = judge.over_scenarios(lambda each: each.value_of(own, level))
    return replace(tree, value=measured, versus_scores=judge.lead(own, best, level))


class Grower:
    """Grows trees from predicted net gains, of which there is an array for each treated arm."""

    def __init__(self, study: Study, depth: int) -> None:
        self._study, self._depth, n_rows = study, depth, len(study.trial)
        self._rows = rows = spread_rows(n_rows, _ROWS_SEARCHED)
        self._design = study.features[1].without_frame().take(rows)
        self._weight = study.trial.weight[rows]
        no_signal = np.zeros(len(rows)), self._weight, np.arange(len(rows)) / len(rows)
        binned = learn_bins(self._design, _BINS, lambda: no_signal)
        self._binner, self._bins = with_round_cuts(study.features[0], self._design, *binned)

    def tree(self, net: list[Array]) -> PolicyTree:
        root = self._best(net, slice(None))
        table = ResultTable(list(self._leaves(root, (), np.ones(len(self._rows), bool))))
        encoder, arms = self._study.features[0], self._study.trial.arms
        return PolicyTree(table, None, None, root, self._binner, encoder, arms)

    def held_out(self, net: list[Array], labels: Any) -> Array:
        """Each row's arm by a tree of its own fold's gains, which none of its outcomes shaped.

        The gains must come from this one split: another's models have seen part of the fold.
        """
        folds = read_groups(labels, len(self._study.trial))
        assert folds is not None
        seen = folds[self._rows]
        roots = {fold: self._best(net, seen == fold) for fold in np.unique(seen).tolist()}
        return _arms_by_fold(self._binner.transform(self._study.features[1]), folds, roots)

    def _best(self, net: list[Array], some: Any) -> Node:
        rows, weight = self._rows[some], self._weight[some]
        gains = np.column_stack([np.zeros(len(rows)), *(each[rows] for each in net)])
        # A row that must not get an arm weighs against it as much as any row could weigh for it.
        largest = np.abs(gains[np.isfinite(gains)]).max()
        gains, share = np.nan_to_num(gains, neginf=-largest), weight / (weight.sum() or 1)
        price = _LEAST_GAIN * (share @ gains.max(axis=1) - (share @ gains).max()) + 1e-9 * largest
        search = Search(self._binner.n_bins, self._binner.is_category, _LEAST_SHARE, price)
        return search.grow(self._bins[some], gains, share, self._depth)

    def _leaves(self, node: Node, path: tuple[Any, ...], inside: Array) -> Iterator[dict[str, Any]]:
        if node.goes_right is None:
            arm = self._study.trial.arms[node.arm]
            share = float(self._weight[inside].sum() / self._weight.sum())
            yield {"rule": joined(path) or "everyone", "arm": arm, "share": share}
            return
        mask = np.packbits(np.resize(node.goes_right, 256), bitorder="little").view("<u8")
        encoder, side_of = self._study.features[0], node.goes_right[self._bins[:, node.feature]]
        sides = conditions_of(encoder, self._design, self._binner, node.feature, mask)
        for side, child in enumerate(node.children):
            yield from self._leaves(child, (*path, sides[side]), inside & (side_of == side))


@rowwise
def _arms_by_fold(bins: Array, folds: Array, roots: dict[Any, Node]) -> Array:
    arms = np.zeros(len(bins), int)
    for fold, root in roots.items():
        arms[folds == fold] = root.arms(bins[folds == fold])
    return arms


def _smoothed_effects(study: Study) -> Array:
    """The mean of two estimates that fail in different ways: a sparse one and a dense one."""
    trial, design, expected = study.trial, study.features[1], study.expected
    assert expected is not None
    learner, effects = TermsLearner(study.random_state, EFFECT_PRIOR), []
    for arm in trial.treated_arms:
        noisy = trial.effects_for_all(arm, expected)
        unit = float(noisy.std()) or 1.0
        objective = Squared(noisy / unit, trial.weight / trial.weight.mean())
        sparse = unit * learner.fit(design, objective, trial.groups).predict(design)
        effects.append((sparse + expected[:, arm] - expected[:, 0]) / 2)
    return np.column_stack(effects)
