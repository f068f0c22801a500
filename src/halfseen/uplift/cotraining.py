"""Semi-supervised uplift: the class transformation and two outcome models teach each other."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.checks import require_count, require_flag
from halfseen._base.docstrings import documented
from halfseen._base.folds import random_folds
from halfseen._base.parameters import TRIAL
from halfseen._causal.trial import Trial
from halfseen._data.design import Design, plain_design
from halfseen._engines.objectives import Objective, sigmoid
from halfseen.errors import InputError
from halfseen.learners import Learner, LinearLearner
from halfseen.typing import Columns, EstimatorLike, Label, Seed
from halfseen.uplift.base import ModelPerArm
from halfseen.uplift.class_transform import transformed_objective
from halfseen.uplift.cotraining_loop import CHOOSERS, WORKING_SETS, Loop

_N_FOLDS = 4
_ROWS_FOR_ONE_FOLD = 20_000
_CONVERGED_CHANGE = 1e-6
# The share of all possible rounds that is tried beyond the best one.
_PATIENCE = 0.4
# Where held-out rows show no signal, predictions are almost constant but keep their order.
_LEAST_SLOPE = 1e-4


@documented(TRIAL)
class CoTraining(ModelPerArm):
    """Co-training for binary outcomes: uplift and outcome models label rows for each other.

    Each round, the uplift model M_U labels its most confident rows for the outcome models M_T and
    M_C, and they label theirs for M_U. Made-up labels are overconfident, so by default the number
    of rounds, zero included, and the size of the predictions are set on held-out real rows.
    ``CoTraining(n_rounds=k, batch_size=1, recalibrate=False)`` is the paper's plain loop.

    Parameters
    ----------
    n_rounds : "auto", int or None
        The number of rounds. None goes on until M_U stops changing or no row is left.
    batch_size : "auto" or int
        Rows added to each set in a round; "auto" is a tenth of the arm.
    recalibrate : bool
        Whether to rescale M_U's margin on real rows, after one round or more.

    Attributes
    ----------
    n_rounds_
        The rounds made; an array in the order of ``arms_`` where there are several.
    history_
        Dict of equally long arrays, ready for a data frame. One entry for each row added: ``arm``,
        ``round``, ``chooser``, ``added_to``, ``row`` (its position in ``X``), ``label`` and the
        chooser's ``probability``. It describes training rows, so model files leave it out.

    References
    ----------
    Jaskowski and Jaroszewicz (2012). Uplift modeling for clinical trial data.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3, variation=2)
    >>> model = uplift.CoTraining().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0], [-1, -1, 0]]).round(2)
    array([ 0.58, -0.46])
    """

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        n_rounds: int | str | None = "auto",
        batch_size: int | str = "auto",
        recalibrate: bool = True,
        penalty: float | str = "auto",
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        super().__init__(
            estimator,
            penalty=penalty,
            control=control,
            pos_label=pos_label,
            adjust_for=adjust_for,
            baseline=baseline,
            as_of=as_of,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.n_rounds = n_rounds
        self.batch_size = batch_size
        self.recalibrate = recalibrate

    def _fit(self, design: Design, trial: Trial) -> None:
        require_count("n_rounds", self.n_rounds, 0, "auto", None)
        require_count("batch_size", self.batch_size, 1, "auto")
        require_flag("recalibrate", self.recalibrate)
        if not trial.is_binary:
            raise InputError(
                "Co-training labels rows as 0 or 1, and this outcome is continuous.",
                "Use TwoModel or ClassTransform.",
                "Use another --method.",
            )
        learner = self._learner(balances=True)
        self._models = []
        calibrations, rounds, histories = [], [], []
        for arm in trial.treated_arms:
            rows = trial.pair_rows(arm)
            picks, model, calibration = self._fit_pair(learner, design.take(rows), trial.pair(arm))
            self._models.append(model)
            calibrations.append(calibration)
            rounds.append(len(picks))
            histories.append(_history(picks, np.arange(len(trial))[rows], trial.arms[arm]))
        self._calibration = np.array(calibrations)
        self.n_rounds_ = rounds[0] if len(rounds) == 1 else np.array(rounds)
        self.history_ = {key: np.concatenate([h[key] for h in histories]) for key in histories[0]}

    def _fit_pair(
        self, learner: Learner, design: Design, pair: Trial
    ) -> tuple[list[Any], Any, list[float]]:
        """The loop's picks, M_U, and the intercept and slope that recalibrate its margin."""
        objectives = transformed_objective(pair, 1), pair.arm_objective(1), pair.arm_objective(0)
        start = [learner.fit(design, objective, pair.groups) for objective in objectives]
        real, rounds, slope = objectives[0], self.n_rounds, None
        del objectives
        if rounds == "auto":
            rehearsal = self._rehearse(learner, design, pair, start)
            rounds = rehearsal.choose_rounds()
            slope = rehearsal.slope(rounds)
            del rehearsal  # only one loop's working sets need be in memory at a time
        if rounds == 0:
            return [], start[0], [0.0, 1.0]
        loop = Loop(learner, design, pair, self.batch_size, start)
        while loop.has_rows_left and (rounds is None or len(loop.picks) < int(rounds)):
            before = loop.margins.copy() if rounds is None else 0
            loop.advance()
            if rounds is None and np.abs(loop.margins - before).mean() < _CONVERGED_CHANGE:
                break
        model = loop.fits.models()[0]
        picks, margins = loop.picks, loop.margins.copy()
        del loop
        if not self.recalibrate:
            return picks, model, [0.0, 1.0]
        if slope is None:
            slope = self._rehearse(learner, design, pair, start).slope(len(picks))
        slope /= _spread(margins, real.weight) or 1.0
        return picks, model, [_intercept(slope * margins, real), slope]

    def _rehearse(self, learner: Learner, design: Design, pair: Trial, start: Any) -> _Rehearsal:
        folds = random_folds(pair.fold_strata(), pair.groups, _N_FOLDS, self.random_state)
        used = range(1 if len(pair) >= _ROWS_FOR_ONE_FOLD else _N_FOLDS)
        training = [replace(pair, weight=pair.weight * (folds != fold)) for fold in used]
        loops = [Loop(learner, design, part, self.batch_size, start) for part in training]
        held_out = [np.flatnonzero(folds == fold) for fold in used]
        return _Rehearsal(loops, held_out, transformed_objective(pair, 1), {})

    def _predict(self, design: Design) -> Array:
        margins = np.column_stack([model.margins(design) for model in self._models])
        return 2 * sigmoid(self._calibration[:, 0] + self._calibration[:, 1] * margins) - 1

    def _outcome_learner(self) -> Learner:
        return self._learner()

    def _fits_any_amount(self, design: Design, trial: Trial) -> bool:
        return False

    def _state(self) -> State:
        return super()._state() | {
            "calibration": self._calibration,
            "n_rounds": np.atleast_1d(self.n_rounds_).tolist(),
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        count = len(self.arms_)
        self._calibration = state["calibration"].reshape(count, 2)
        rounds = np.array(state["n_rounds"], dtype=int).reshape(count)
        self.n_rounds_ = int(rounds[0]) if count == 1 else rounds


@dataclass(frozen=True)
class _Rehearsal:
    """The loop run without some real rows, which then judge it."""

    loops: list[Loop]
    held_out: list[Array]
    real: Objective
    kept: dict[int, Array]
    """The best round so far, with its held-out margins."""

    def choose_rounds(self) -> int:
        """The round whose held-out margins go best with the real z.

        A later round must win by more than the standard error of the difference.
        """
        real = self.real.take(np.concatenate(self.held_out))
        residual = real.weight * (real.target - real.mean_target())
        most, best = max(loop.most_rounds for loop in self.loops), 0
        self.kept[0] = self._margins_after(0)
        for current in range(1, most + 1):
            margins = self._margins_after(current)
            lead = residual * (margins - self.kept[best])
            if lead.sum() > np.linalg.norm(lead) and residual @ margins > 0:
                del self.kept[best]
                best, self.kept[current] = current, margins
            elif current - best >= max(3, _PATIENCE * most):
                break
        return best

    def slope(self, rounds: int) -> float:
        """The change in the logit of z for a standard deviation of M_U's margin."""
        margins = self.kept[rounds] if rounds in self.kept else self._margins_after(rounds)
        real = self.real.take(np.concatenate(self.held_out))
        fit = LinearLearner().fit(plain_design(margins[:, None]), real)
        return max(float(fit.parameters[1]), _LEAST_SLOPE)

    def _margins_after(self, rounds: int) -> Array:
        """Held-out margins, standardised in each fold, since folds differ in level and scale."""
        parts = []
        for loop, rows in zip(self.loops, self.held_out, strict=True):
            while len(loop.picks) < rounds and loop.has_rows_left:
                loop.advance()
            margins, weight = loop.margins[rows], self.real.weight[rows]
            if len(rows):
                centred = margins - np.average(margins, weights=weight)
                parts.append(centred / (_spread(margins, weight) or np.inf))
        return np.concatenate(parts)


def _spread(values: Array, weight: Array) -> float:
    if np.ptp(values) == 0:
        return 0.0
    return float(np.sqrt(np.cov(values, aweights=weight, ddof=0)))


def _intercept(margins: Array, real: Objective) -> float:
    """The shift that makes the mean prediction equal the real rows' mean of z."""
    from scipy.optimize import brentq

    wanted = min(max(real.mean_target(), 1e-9), 1 - 1e-9)
    reach = 30 + np.abs(margins).max()

    def excess(shift: float) -> float:
        return float(np.average(sigmoid(margins + shift), weights=real.weight) - wanted)

    return float(brentq(excess, -reach, reach))


def _history(picks: list[Any], positions: Array, arm: Any) -> dict[str, Array]:
    nothing = (np.empty(0, int),) * 4
    sets, rows, labels, margins = map(np.concatenate, zip(nothing, *picks, strict=True))
    counts = np.array([len(pick[0]) for pick in picks], dtype=int)
    return {
        "arm": np.full(len(rows), arm, dtype=object),
        "round": np.repeat(1 + np.arange(len(counts)), counts),
        "chooser": np.array(CHOOSERS, dtype=object)[sets],
        "added_to": np.array(WORKING_SETS, dtype=object)[sets],
        "row": positions[rows],
        "label": labels,
        "probability": sigmoid(margins.astype(float)),
    }
