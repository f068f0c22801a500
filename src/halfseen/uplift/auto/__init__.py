"""The default uplift model: a blend of the native ones, weighed on out-of-fold loss."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import TRIAL
from halfseen._base.results import ResultTable
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen.errors import InputError
from halfseen.inference import critical_value
from halfseen.typing import Columns, Label, Seed
from halfseen.uplift.auto.blend import Blend, ControlOutcome
from halfseen.uplift.auto.fitting import fit_arm, screened
from halfseen.uplift.auto.sharing import Sharing, share
from halfseen.uplift.auto.spread import Spread
from halfseen.uplift.intervals import IntervalEstimator


@documented(TRIAL)
class AutoUplift(IntervalEstimator):
    """The default CATE estimator: several models of the effect, stacked on out-of-fold R-loss.

    The candidates are a constant, linear models, sparse sums of terms, smooth models of clusters, a
    forest and boosting. Where the outcome's type gives a relative scale, such as odds, they work on
    both scales. Arms that act alike share their patterns. There is nothing to tune.

    Attributes
    ----------
    blend_ : ResultTable
        For each ``arm`` and candidate ``model``: its ``weight``, and the ``gain``, which is how
        much less squared error than a constant effect it had on rows that it had not seen.

    References
    ----------
    Nie and Wager (2021). Quasi-oracle estimation of heterogeneous treatment effects.

    Examples
    --------
    >>> import numpy as np
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.AutoUplift().fit(trial.X, trial.y, trial.treatment)
    >>> print(np.corrcoef(model.predict(trial.X), trial.uplift)[0, 1] > 0.8)
    True
    >>> low, high = model.predict_interval([[1, 1, 0]])
    >>> print(low[0] > 0)  # people like this one clearly gain
    True
    >>> model.describe().partition(":")[0]
    '1 against 0'
    """

    _rows_for_one_split = 1000
    _runs_in_blocks = True
    _spreads: list[Spread] | None
    _control: ControlOutcome | None

    def __init__(
        self,
        *,
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    @property
    def blend_(self) -> ResultTable:
        pairs = zip(self.arms_.tolist(), self._blends, strict=True)
        return ResultTable([{"arm": arm} | row for arm, blend in pairs for row in blend.record])

    def describe(self) -> str:
        """What was chosen for each arm and why, in words.

        Returns
        -------
        str
            A line for each treated arm.
        """
        check_is_fitted(self)
        pairs = zip(self.arms_.tolist(), self._blends, strict=True)
        return "\n".join(
            f"{arm} against {self.control_}: {blend.describe()}" for arm, blend in pairs
        )

    def _check_saved_intervals(self) -> None:
        if self._spreads is None:
            raise InputError(
                "This model was saved by an earlier version, and holds no intervals.",
                "It needs refitting for them; its uplift can still be predicted.",
            )

    def _centres_and_reach(self, design: Design, level: float) -> tuple[Array, Array, Array]:
        assert self._spreads is not None
        effects, reaches = self._outputs(design), []
        for effect, blend, spread in zip(effects.T, self._blends, self._spreads, strict=True):
            # What an arm borrows may be wrong for it, so borrowing never narrows its interval.
            error = np.hypot(spread.std_error(design, blend), effect - blend.effect(design))
            reaches.append(critical_value(level, spread.freedom) * error)
        return effects, effects, np.column_stack(reaches)

    def _fit(self, design: Design, trial: Trial) -> None:
        random, (design, trial) = (
            generator(self.random_state),
            screened(design.without_frame(), trial),
        )
        fits = [
            fit_arm(design.take(trial.pair_rows(arm)), trial.pair(arm), random)
            for arm in trial.treated_arms
        ]
        self._sharing, self._blends = share(design, trial, fits)
        self._spreads = [fit.spread for fit in fits]
        self._control = max(fits, key=lambda fit: len(fit.judge.pair)).control

    def _predict(self, design: Design) -> Array:
        return self._sharing.effects(design, self._blends, list(range(len(self._blends))))

    def _predict_arm(self, design: Design, place: int) -> Array:
        return self._sharing.effects(design, self._blends, [place])[:, 0]

    def _control_outcome(self, design: Design) -> Array | None:
        """The expected outcome under control, (n,); None where a saved model lacks it."""
        return None if self._control is None else self._control.expected(design)

    def _state(self) -> State:
        state = super()._state() | {"blends": [blend.state() for blend in self._blends]}
        if self._spreads is None or self._control is None:
            return state
        return state | {
            "sharing": asdict(self._sharing),
            "spreads": [spread.state() for spread in self._spreads],
            "control_outcome": self._control.state(),
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        layout, n_arms = self._encoder.layout, len(self.arms_)
        saved = [each for _, each in zip(self.arms_, state["blends"], strict=True)]
        self._blends = [Blend.from_state(each, layout) for each in saved]
        self._sharing, self._spreads, self._control = Sharing.none(n_arms), None, None
        if "spreads" in state:
            self._sharing = Sharing.from_state(state["sharing"], n_arms)
            pairs = zip(state["spreads"], self._blends, strict=True)
            self._spreads = [Spread.from_state(each, layout, blend) for each, blend in pairs]
            self._control = ControlOutcome.from_state(state["control_outcome"], layout)
