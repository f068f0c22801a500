"""What every uplift estimator shares: fit, predict and score around a few lines of method."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_regressor

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.estimator import Estimator
from halfseen._base.parameters import COMMON, TRIAL
from halfseen._causal.marginal import marginal_study
from halfseen._causal.overlap import Overlap, Purpose, overlap_of
from halfseen._causal.overlap_model import fit_overlap_model
from halfseen._causal.study import Study, StudyOptions, read_study
from halfseen._causal.trial import Measure, Trial
from halfseen._data.design import Design
from halfseen._data.tables.labels import label_array
from halfseen._data.tables.text import level_text
from halfseen._parallel.dispatch import row_by_row, scalable_fit
from halfseen.errors import InputError
from halfseen.learners import Learner, flexible_learner, make_learner, models_from_state
from halfseen.learners.foreign import ForeignLearner
from halfseen.metrics import qini_scorer
from halfseen.typing import Columns, EstimatorLike, Label, Propensity, Seed, TableLike, VectorLike
from halfseen.uplift.outcomes import OutcomeRegression, arm_outcomes, jointly_possible

_ROUTED = ("treatment", "propensity", "sample_weight", "strata", "missing_outcome")


@documented(TRIAL)
class UpliftEstimator(Estimator):
    """What all uplift estimators share.

    They estimate the conditional average treatment effect (CATE), also called uplift: the mean
    effect of a treatment on people with given features. They follow scikit-learn, so ``clone``,
    pipelines, searches and pickling work.

    Attributes
    ----------
    arms_ : array
        The treated arms, in the order of the columns of ``predict``.
    control_
        The control arm.
    pos_label_
        The outcome that counts as 1, or None where the outcome is continuous.
    measure_ : Measure or None
        For a censored or under-recorded outcome, its ``name`` and any ``horizon``.
    overlap_ : list of Overlap
        For each arm, the control first: its effective sample size and range of propensities.

    Examples
    --------
    >>> from halfseen import datasets, uplift
    >>> trial = datasets.make_uplift(2000, 3)
    >>> model = uplift.TwoModel().fit(trial.X, trial.y, trial.treatment)
    >>> model.predict([[1, 1, 0]]).round(2)
    array([0.15])
    >>> model.predict_outcomes([[1, 1, 0]]).round(2)
    array([[0.09, 0.24]])
    >>> model.in_overlap([[1, 1, 0]])
    array([ True])
    >>> new = datasets.make_uplift(2000, 3, random_state=1)
    >>> round(model.score(new.X, new.y, new.treatment), 2)
    0.03
    """

    __metadata_request__fit: ClassVar = dict.fromkeys((*_ROUTED, "groups"), True)
    __metadata_request__score: ClassVar = dict.fromkeys(_ROUTED, True)

    # Cross-fitting repeats its split until it has scored so many rows; fewer where fits are slow.
    _rows_for_one_split = 100_000
    _overlap_model: Any
    _outcome_sign = 0  # 1 where no outcome was negative, and -1 where none was positive
    _outcome_regression: OutcomeRegression | None

    def __init__(
        self,
        estimator: EstimatorLike | None = None,
        *,
        penalty: float | str = "auto",
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.estimator = estimator
        self.penalty = penalty
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    @documented(TRIAL)
    @scalable_fit
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        treatment: VectorLike | None = None,
        *,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
        propensity: Propensity | None = None,
        strata: TableLike | None = None,
        missing_outcome: str | None = None,
    ) -> Self:
        """Learn the effect of each arm against the control.

        Parameters
        ----------
        X
            The features, known before treatment. Text, categories and missing values may stay as
            they are.

        Returns
        -------
        self
        """
        with self._fitting():
            study = self._read_study(
                X, y, treatment, sample_weight, groups, propensity, strata, missing_outcome
            )
            self._fit_study(study)
        return self

    @row_by_row
    def predict(self, X: TableLike) -> Array:
        """Predict the CATE: the effect on the chance of ``pos_label_``, or on a continuous outcome.

        It is that effect whether the outcome is good or bad.

        Parameters
        ----------
        X
            A table, a list of records, or one record, which counts as a table of one row.

        Returns
        -------
        array
            (n,) for two arms, and (n, k) in the order of ``arms_`` for more.
        """
        if (scores := self._record_scores(X)) is not None:
            return self._shaped(scores[:, : len(self.arms_)])
        with self._reading(X) as design:
            return self._shaped(self._outputs(design))

    @documented(COMMON)
    @row_by_row
    def predict_outcomes(self, X: TableLike) -> Array:
        """Predict the expected potential outcome in each arm.

        Probabilities lie between 0 and 1, and a continuous outcome that was never negative in
        training, or never positive, keeps its sign.

        Returns
        -------
        (n, arms) array
            The control, then those in ``arms_``. Each later column less the first is ``predict``.
        """
        with self._reading(X) as design:
            effects, regression = self._outputs(design), self._outcome_regression
            control = (
                regression.control(design, effects) if regression else self._control_outcome(design)
            )
        if control is None:
            raise InputError(
                "This model was saved by an earlier version, and holds no model of the outcomes.",
                "It needs refitting for them; its uplift can still be predicted.",
            )
        if (most := self._largest_outcome) is not None:
            return arm_outcomes(control, effects, 0, most)
        sign = self._outcome_sign
        return arm_outcomes(control, effects, 0 if sign > 0 else -np.inf, 0 if sign < 0 else np.inf)

    @documented(COMMON)
    @row_by_row
    def in_overlap(self, X: TableLike) -> Array:
        """Whether people like each row could have been in every arm of the training data.

        Returns
        -------
        (n,) array of bool
            Where it is false, ``predict`` is an extrapolation that no data support.
        """
        if (scores := self._record_scores(X)) is not None:
            return np.ones(1, bool) if self._overlap_model is None else scores[:, -1] > 0
        with self._reading(X) as design:
            if self._overlap_model is None:
                return np.ones(len(design), bool)
            return self._overlap_model.margins(design) > 0

    @documented(TRIAL)
    def score(
        self,
        X: TableLike,
        y: VectorLike,
        treatment: VectorLike | None = None,
        *,
        sample_weight: VectorLike | None = None,
        propensity: Propensity | None = None,
        strata: TableLike | None = None,
        missing_outcome: str | None = None,
    ) -> float:
        """The Qini of the predictions on these rows, averaged over the treated arms.

        Returns
        -------
        float
            Higher is better. Use rows that the model has not seen.
        """
        return qini_scorer(
            self, X, y, treatment, propensity, sample_weight, strata, missing_outcome
        )

    def _fit(self, design: Design, trial: Trial) -> None:
        raise NotImplementedError

    def _predict(self, design: Design) -> Array:
        """The effects, (n, treated arms)."""
        raise NotImplementedError

    def _outputs(self, design: Design) -> Array:
        effects, most = self._possible(self._predict(design)), self._largest_outcome
        return effects if most is None or len(self.arms_) == 1 else jointly_possible(effects, most)

    def _control_outcome(self, design: Design) -> Array | None:
        """The expected outcome under control, (n,); None where a saved model lacks it.

        An estimator that does not override this gets an :class:`OutcomeRegression`.
        """
        return None

    def _outcome_learner(self) -> Learner:
        """The learner of that regression."""
        return flexible_learner(None, self.random_state)

    def _fits_any_amount(self, design: Design, trial: Trial) -> bool:
        """Whether the outcome may be swapped for an amount of either sign with the same effects."""
        return all(
            is_regressor(each) and ForeignLearner(each, 0, False).takes_negative_targets(design)
            for each in self._foreign_learners()
        )

    def _predict_arm(self, design: Design, place: int) -> Array:
        """One column of :meth:`_predict`; worth overriding where each arm has a costly model."""
        return self._predict(design)[:, place]

    def _arm_output(self, design: Design, place: int) -> Array:
        return self._possible(self._predict_arm(design, place))

    def _keep_shared(
        self,
        control: Any,
        pos_label: Any,
        adjust_for: Any,
        baseline: Any,
        as_of: Any,
        random_state: Any,
        n_jobs: int | None,
    ) -> None:
        self.control = control
        self.pos_label = pos_label
        self.adjust_for = adjust_for
        self.baseline = baseline
        self.as_of = as_of
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _score_columns(self, X: Any) -> dict[str, Array]:
        return self._named(self.predict(X))

    def _named(self, effects: Array) -> dict[str, Array]:
        if effects.ndim == 1:
            return {"uplift": effects}
        return {f"uplift_{level_text(arm)}": effects[:, i] for i, arm in enumerate(self.arms_)}

    def _shaped(self, effects: Array) -> Array:
        return effects[:, 0] if len(self.arms_) == 1 else effects

    @property
    def _largest_outcome(self) -> float | None:
        """A chance lies between 0 and 1, and a time within the horizon; an amount has no bounds."""
        if self.measure_ is not None:
            return self.measure_.largest_effect
        return None if self.pos_label_ is None else 1.0

    def _possible(self, effects: Array) -> Array:
        return effects if (most := self._largest_outcome) is None else effects.clip(-most, most)

    def _read_study(
        self,
        X: Any,
        y: Any,
        treatment: Any,
        sample_weight: Any,
        groups: Any,
        propensity: Any,
        strata: Any = None,
        missing_outcome: str | None = None,
        estimand: str | Purpose = Purpose.FITTING,
    ) -> Study:
        if X is None:
            raise InputError("X is None.", "Give the features known before treatment.")
        options = StudyOptions(
            X=X,
            control=self.control,
            pos_label=self.pos_label,
            sample_weight=sample_weight,
            groups=groups,
            propensity=propensity,
            strata=strata,
            missing_outcome=missing_outcome,
            adjust_for=self.adjust_for,
            baseline=self.baseline,
            as_of=self.as_of,
            random_state=self.random_state,
        )
        study = read_study(y, treatment, options, estimand=estimand)
        if study.predictors is not None and not study.predictors[0].width:
            raise InputError(
                "Every column only adjusts, so none is left to predict the effect from.",
                "Leave some out of adjust_for, or use effects.average_effect.",
                "Give other columns as the features.",
            )
        return study

    def _fit_study(self, study: Study, with_outcomes: bool = True) -> Self:
        """A fit that only scores a fold can do without the outcomes."""
        (encoder, design), trial = study.features, study.for_everyone()
        self._set_encoder(encoder)
        self._set_design_facts(trial.arms, trial.positive, overlap_of(trial))
        self.measure_ = trial.measure
        learned = trial
        if study.predictors is not None:
            study = marginal_study(study, self._fits_any_amount(design, trial))
            learned = study.trial
        self._overlap_model = fit_overlap_model(study)
        self._learn(study, design, learned)
        has_own = type(self)._control_outcome is not UpliftEstimator._control_outcome
        self._outcome_regression = None
        self._note_outcomes(trial)
        # Models of an outcome that was shifted have the right effects, but not the right levels.
        if with_outcomes and not (has_own and learned.outcome is trial.outcome):
            self._outcome_regression = OutcomeRegression.of(design, trial, self._outcome_learner())
        return self

    def _note_outcomes(self, trial: Trial) -> None:
        """Keep what predictions need to know of the outcomes as they were, before any adjusting."""
        self._outcome_sign = 1 if trial.outcome.min() >= 0 else -int(trial.outcome.max() <= 0)

    def _learn(self, study: Study, design: Design, trial: Trial) -> None:
        """A model that shares the study's nuisances overrides this in place of :meth:`_fit`."""
        self._fit(design, trial)

    def _learner(self, balances: bool = False) -> Learner:
        return make_learner(self.estimator, self.penalty, self.random_state, balances)

    def _set_design_facts(self, arms: list[Any], positive: Any, overlap: list[Overlap]) -> None:
        self.control_, self.pos_label_, self.overlap_ = arms[0], positive, overlap
        self.arms_ = label_array(arms[1:])

    def _state(self) -> State:
        state: State = {
            "pos_label": self.pos_label_,
            "arms": [asdict(entry) for entry in self.overlap_],
            "outcome_sign": self._outcome_sign,
        }
        if self._overlap_model is not None:
            state["in_overlap"] = self._overlap_model.state()
        if self._outcome_regression is not None:
            state["outcome_regression"] = self._outcome_regression.state()
        return state if self.measure_ is None else state | {"measure": asdict(self.measure_)}

    def _restore(self, state: State) -> None:
        overlap = [Overlap(**entry) for entry in state["arms"]]
        if len(overlap) < 2:
            raise ValueError("it has fewer than two arms")
        self._set_design_facts([entry.arm for entry in overlap], state["pos_label"], overlap)
        self.measure_ = Measure(**state["measure"]) if "measure" in state else None
        self._outcome_sign = int(state.get("outcome_sign", 0))
        self._overlap_model = None
        if "in_overlap" in state:
            (self._overlap_model,) = models_from_state(
                [state["in_overlap"]], self._encoder.layout, 1
            )
        self._outcome_regression = None
        if "outcome_regression" in state:
            self._outcome_regression = OutcomeRegression.from_state(
                state["outcome_regression"], self._encoder.layout, len(self.arms_)
            )


class ModelPerArm(UpliftEstimator):
    """An uplift estimator that holds a base model for each treated arm, and maybe the control."""

    _models: list[Any]
    _n_control_models = 0

    def _state(self) -> State:
        return super()._state() | {"models": [model.state() for model in self._models]}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        count = self._n_control_models + len(self.arms_)
        self._models = models_from_state(state["models"], self._encoder.layout, count)
