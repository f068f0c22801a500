"""An honest forest of effects, with out-of-bag predictions and intervals."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_count
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator, spread_rows
from halfseen._base.parameters import TRIAL
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._engines.trees.ensemble import Ensemble
from halfseen._engines.trees.forest import grow_forest, mean_and_variance, smoothing_of
from halfseen._engines.trees.growing import Shape
from halfseen.errors import warn
from halfseen.inference import critical_value
from halfseen.typing import Columns, Label, Seed
from halfseen.uplift.intervals import IntervalEstimator
from halfseen.uplift.residuals import Residuals, residuals_by_arm

# The stretch is expected to be near 1, give or take this.
_STRETCH_SPREAD = 1.5
_STRETCH_RANGE = (0.05, 2.0)
# Predictions are flat already, so smoothing them again shows about a quarter of what was lost.
_BIAS_PER_SMOOTHING = 4.0
# Each leaf needs only a few rows for that, since the trees are averaged.
_SMOOTHING_ROWS = 5000


@documented(TRIAL)
class UpliftForest(IntervalEstimator):
    """A causal forest: honest trees of the CATE, grown on the residuals of an outcome regression.

    Each tree chooses its splits on a quarter of the rows and estimates its leaves on another.
    Averaging flattens real differences, so the predictions are then stretched or shrunk about their
    mean by as much as the out-of-bag rows call for.

    Parameters
    ----------
    n_estimators
        The number of trees. They come in pairs, so an odd number is rounded up.
    min_samples_leaf : int or "auto"
        The least rows of each arm in a leaf, among those that choose the splits. "auto" grows with
        the square root of the smaller arm, in which a group's repeats count once.

    Attributes
    ----------
    oob_prediction_ : array
        For each training row, the effect by the trees that did not see it, shaped like ``predict``.
        It describes training rows, so model files leave it out, as do large fits from a file or on
        a cluster.

    References
    ----------
    Athey, Tibshirani and Wager (2019). Generalized random forests.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.UpliftForest().fit(trial.X, trial.y, trial.treatment)
    >>> low, high = model.predict_interval([[1, 1, 0], [-1, -1, 0]])
    >>> low > 0
    array([ True, False])
    """

    _rows_for_one_split = 10_000
    _runs_in_blocks = True

    def __init__(
        self,
        n_estimators: int = 200,
        *,
        max_depth: int = 10,
        min_samples_leaf: int | str = "auto",
        max_features: float | str = 0.7,
        max_bins: int = 64,
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    def _check_saved_intervals(self) -> None:
        if not self._smoothings:
            warn(
                "This forest was saved by an earlier version, so its intervals are too narrow "
                "where the effect stands out. It needs refitting for better ones."
            )

    def _centres_and_reach(self, design: Design, level: float) -> tuple[Array, Array, Array]:
        """The interval reaches further on the side from which the forest flattened the effect."""
        found = [forest.summarise(design, mean_and_variance) for forest in self._forests]
        lost = np.transpose([each.total(design) / len(each) for each in self._smoothings])
        plain, variance = np.transpose(found, (1, 2, 0))
        restored = plain + _BIAS_PER_SMOOTHING * lost if self._smoothings else plain
        centres = np.array([plain, self._stretched(plain), restored])
        reach = critical_value(level) * np.sqrt(variance) * np.maximum(self._stretch[:, 2], 1)
        return centres.min(axis=0), centres.max(axis=0), reach

    def _fit(self, design: Design, trial: Trial) -> None:
        require_count("n_estimators", self.n_estimators, 1)
        random, self._forests, stretches, out_of_bag = generator(self.random_state), [], [], []
        self._smoothings: list[Ensemble] = []
        for arm, each in zip(
            trial.treated_arms, residuals_by_arm(design, trial, random), strict=True
        ):
            least: Any = self.min_samples_leaf
            copies = _copies(each)
            if least == "auto":
                least = leaf_size(each.pair, copies)
            shape = Shape(self.max_depth, least, self.max_features, self.max_bins)
            terms = each.arm_terms(self.max_bins, random)
            forest, unseen = grow_forest(terms, shape, -(-self.n_estimators // 2), random, copies)
            unseen = np.nan_to_num(unseen, nan=terms.effect)
            del terms
            self._forests.append(forest)
            some = spread_rows(len(unseen), _SMOOTHING_ROWS)
            lost = smoothing_of(forest, each.design.take(some), each.pair.weight[some])
            self._smoothings.append(replace(forest, value=lost))
            stretches.append(stretch_of(each, unseen))
            is_whole = len(unseen) == len(trial)  # rows of other arms were seen by no tree
            out_of_bag.append(unseen if is_whole else forest.total(design) / len(forest))
            if not is_whole:
                out_of_bag[-1][trial.pair_rows(arm)] = unseen
        self._stretch = np.array(stretches)
        self.oob_prediction_ = self._shaped(self._stretched(np.column_stack(out_of_bag)))

    def _predict(self, design: Design) -> Array:
        return self._stretched(np.column_stack([f.total(design) / len(f) for f in self._forests]))

    def _predict_arm(self, design: Design, place: int) -> Array:
        return self._stretched(
            self._forests[place].total(design) / len(self._forests[place]), place
        )

    def _stretched(self, plain: Array, arms: int | slice = slice(None)) -> Array:
        centre, effect, factor = self._stretch[arms].T
        return self._possible(effect + factor * (plain - centre))

    def _state(self) -> State:
        return super()._state() | {
            "forests": [f.state() for f in self._forests],
            "stretch": self._stretch,
            "smoothings": [each.value for each in self._smoothings],
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self._forests = [
            Ensemble.from_state(each, self._encoder.layout) for each in state["forests"]
        ]
        self._stretch = state["stretch"].reshape(len(self.arms_), 3)
        if len(self._forests) != len(self.arms_) or any(len(f) % 2 or not f for f in self._forests):
            raise ValueError("the forests do not fit the arms")
        saved = state.get("smoothings", [])
        self._smoothings = [
            replace(forest, value=lost.astype(float).reshape(forest.value.shape))
            for forest, lost in zip(self._forests, saved, strict=bool(saved))
        ]


def leaf_size(pair: Trial, copies: float = 1.0) -> int:
    """It grows with the square root of the smaller arm, of which ``copies`` rows are worth one."""
    return round(copies * max(3, round((np.bincount(pair.arm).min() / copies) ** 0.5 / 3)))


def _copies(rows: Residuals) -> float:
    """How many rows tell a split as much as one would: the design effect of a typical feature."""
    if rows.pair.groups is None:
        return 1.0
    objective = rows.objective()
    errors = objective.weight * (objective.target - objective.mean_target())
    errors = errors / float(np.abs(errors).max() or 1)
    by_group, by_row = (rows.design.group_squares(errors, g) for g in (rows.pair.groups, None))
    varies = by_row > 0
    return max(1.0, float(np.median(by_group[varies] / by_row[varies]))) if varies.any() else 1.0


def stretch_of(rows: Residuals, out_of_bag: Array) -> tuple[float, float, float]:
    """The mean prediction, the mean effect, and the slope between them, shrunk towards 1."""
    objective = rows.objective()
    weight = objective.weight / objective.weight.sum(dtype=float)
    centre, effect = float(weight @ out_of_bag), float(weight @ objective.target)
    leverage = weight * (out_of_bag - centre)
    terms, spread = leverage * (objective.target - effect), leverage @ (out_of_bag - centre)
    groups = rows.pair.groups
    # Doubled, as for any out-of-fold scores.
    noise = 2 * np.square(terms if groups is None else np.bincount(groups, terms)).sum()
    if not (spread > 0 and noise > 0):
        return centre, effect, 1.0
    trust = (_STRETCH_SPREAD * spread) ** 2 / ((_STRETCH_SPREAD * spread) ** 2 + noise)
    return centre, effect, float(np.clip(1 + trust * (terms.sum() / spread - 1), *_STRETCH_RANGE))
