"""The uplift of the true outcome, from records that are fuller in some arms than in others."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import COMMON, TRIAL
from halfseen._causal.study import Study
from halfseen._causal.trial import Trial
from halfseen._data.design import Design
from halfseen._data.tables.labels import read_arms
from halfseen._data.tables.schema import positions_of
from halfseen._data.tables.vectors import require_length
from halfseen._engines.objectives import sigmoid
from halfseen._engines.trees.boosting import boost
from halfseen.effects.average import effect_of
from halfseen.effects.estimands import Effect
from halfseen.errors import InputError, warn
from halfseen.learners import Boosting, models_from_state
from halfseen.learners.boosted import BoostedModel, boosting_plan
from halfseen.typing import (
    Columns,
    EstimatorLike,
    Label,
    NumbersByArm,
    Propensity,
    Seed,
    TableLike,
    VectorLike,
)
from halfseen.underreported.correction import TRUE_OUTCOME, corrected, is_weak, recording_rates
from halfseen.underreported.footing import FOOTINGS, Footing
from halfseen.underreported.joint import JointFit, arm_logits, fit_joint, models_of_rates
from halfseen.underreported.outcome import Underreported
from halfseen.uplift.base import UpliftEstimator

_KNOWLEDGE = ("recording_rate", "recording_ratio", "audited")


@dataclass(frozen=True)
class RecordedTrial(Trial):
    """A trial with its outcome as recorded, and what is known about the recording."""

    footing: Footing = field(default_factory=Footing)

    def take(self, rows: Any) -> Trial:
        return replace(super().take(rows), footing=self.footing.take(rows))  # type: ignore[call-arg]


class _Uncorrected(Underreported):
    def completed(self, trial: Trial, design: Design | None, names: list[str]) -> Trial:
        facts = {name: getattr(trial, name) for name in Trial.__dataclass_fields__}
        return RecordedTrial(**facts, footing=self.footing(trial, names))


@documented(TRIAL)
class UnderreportedUplift(UpliftEstimator):
    """The CATE on an outcome that is recorded only in part, and more often in one arm.

    A record is modelled as the true outcome times its recording, P(s=1 | x, t) = f_t(x) e_t(x), and
    ``predict`` is f_t - f_0. What tells f from e is given to :meth:`fit`. Without any of that, it
    is only the logistic form of f.

    Parameters
    ----------
    recording_features
        The columns of ``X`` on which recording depends, besides the arm.
    estimator
        With :class:`~halfseen.learners.Boosting`, trees are added to the linear fit. No other is
        taken.

    Attributes
    ----------
    footing_ : {"rates", "ratio", "audit", "form"}
        The identifying assumption: what the split between effect and recording rests on.
    effect_ : Estimate, or a dict of them by arm
        The ATE. Its interval includes the uncertainty of the recording rates.
    recording_rates_ : dict
        For each arm, the share of its outcomes that were recorded.
    is_identified_ : bool
        False where the data leave the recording rates wide open. The interval of ``effect_`` is
        then the answer, and the predictions are one of many that fit as well.

    Examples
    --------
    >>> from halfseen import datasets, underreported
    >>> records = datasets.make_underreported(4000, 3, audited_share=0.3)
    >>> model = underreported.UnderreportedUplift(recording_features=[2])
    >>> model = model.fit(records.X, records.s, records.treatment, audited=records.audited)
    >>> print(model.effect_.low < records.uplift.mean() < model.effect_.high)
    True
    >>> model.predict_recording([[0, 0, 1]]).round(2)  # truly 0.6 and 0.8
    array([[0.61, 0.78]])
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("treatment", "propensity", "sample_weight", "groups", *_KNOWLEDGE), True
    )

    _rows_for_one_split = 10_000

    def __init__(
        self,
        recording_features: Columns | None = None,
        *,
        estimator: EstimatorLike | None = None,
        penalty: float | str = "auto",
        control: Label | None = None,
        pos_label: Label | None = None,
        adjust_for: Columns | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.recording_features = recording_features
        self.estimator = estimator
        self.penalty = penalty
        self._keep_shared(control, pos_label, adjust_for, baseline, as_of, random_state, n_jobs)

    @documented(TRIAL)
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        treatment: VectorLike | None = None,
        *,
        recording_rate: NumbersByArm | None = None,
        recording_ratio: NumbersByArm | None = None,
        audited: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
        propensity: Propensity | None = None,
        strata: TableLike | None = None,
        missing_outcome: str | None = None,
    ) -> Self:
        """Learn the effect on the true outcome from its records.

        Parameters
        ----------
        y
            Whether each row has a record, or an :class:`Underreported`.
        recording_rate, recording_ratio, audited
            What is known of the recording, as in :class:`Underreported`.

        Returns
        -------
        self
        """
        given: Any = zip(_KNOWLEDGE, (recording_rate, recording_ratio, audited), strict=True)
        y = replace(_wrapped(y), **{name: value for name, value in given if value is not None})
        with self._fitting():
            study = self._read_study(
                X, y, treatment, sample_weight, groups, propensity, strata, missing_outcome
            )
            self._fit_and_correct(study, with_slopes=False)
        return self

    @documented(COMMON)
    def predict_outcome(self, X: TableLike) -> Array:
        """Another name for ``predict_outcomes``.

        Returns
        -------
        (n, arms) array
        """
        return self.predict_outcomes(X)

    @documented(COMMON)
    def predict_recording(self, X: TableLike) -> Array:
        """Predict the chance that an outcome which happened is recorded.

        Returns
        -------
        (n, arms) array
            A column for each arm, the control first.
        """
        with self._reading(X) as design:
            columns = design.of_features(self._columns)
            return self._chances(self._recording_models, columns) * self._ceiling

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
        """The Qini on the true outcome. Plain records are corrected by this model's own rates.

        Returns
        -------
        float
        """
        if treatment is not None and not isinstance(y, Underreported):
            rates = self.predict_recording(X).T
            by_arm = dict(zip([self.control_, *self.arms_.tolist()], rates, strict=True))
            present = read_arms(treatment, self.control_)
            require_length(len(present.codes), rates.shape[1], "treatment")
            kept = {arm: rate for arm, rate in by_arm.items() if present.find(arm) is not None}
            y = Underreported(y, recording_rate=kept)
        design: dict[str, Any] = {
            "propensity": propensity,
            "strata": strata,
            "missing_outcome": missing_outcome,
        }
        return super().score(X, y, treatment, sample_weight=sample_weight, **design)

    def _read_study(self, X: Any, y: Any, *others: Any, **keywords: Any) -> Study:
        given = dict(vars(_wrapped(y)))
        if self.recording_features is not None:
            given["recording_features"] = self.recording_features
        return super()._read_study(X, _Uncorrected(**given), *others, **keywords)

    def _fit_and_correct(self, study: Study, with_slopes: bool = True) -> Study:
        """Fit, and return the study of the true outcome."""
        recorded = study.for_everyone()
        assert isinstance(recorded, RecordedTrial)
        self._fit_study(study)
        # The fit holds the training rows, which a finished model must not.
        trial = corrected(recorded, recorded.footing, self.__dict__.pop("_joint"), with_slopes)
        effects = [effect_of(trial, arm, None) for arm in trial.treated_arms]
        rates = recording_rates(trial, recorded.outcome)
        self._set_findings(effects, rates, self.footing_ == "audit" or not is_weak(trial))
        if not self.is_identified_:
            what = "the effect from a difference in" if self.footing_ == "form" else "the level of"
            warn(
                f"These data cannot tell {what} recording, so go by the average effect's "
                "interval and not by the size of any prediction. An audit would settle it."
            )
        design = {name: getattr(study.trial, name) for name in ("propensity", "weight", "loss")}
        return study.with_outcome(replace(trial, **design))

    def _fit(self, design: Design, trial: Trial) -> None:
        assert isinstance(trial, RecordedTrial)
        if not (self.estimator is None or isinstance(self.estimator, Boosting)):
            raise InputError(
                f"{type(self.estimator).__name__} cannot fit an outcome and its recording jointly.",
                "Give None or halfseen.learners.Boosting(); or give y=Underreported(...) to "
                "another uplift estimator, with any learner.",
            )
        footing, n_arms = trial.footing, len(trial.arms)
        _require_recording_apart(trial, self._encoder.schema.adjusters)
        fit = fit_joint(design, trial, footing, self.penalty)
        models = fit.models if self.estimator is None else self._boosted(fit, trial)
        self._outcome_models, self._recording_models = models[:n_arms], models[n_arms:]
        if footing.rate is not None:
            columns = design.of_features(footing.columns)
            self._recording_models = models_of_rates(columns, trial, footing.rate)
        self._ceiling = np.ones(n_arms) if footing.ceiling is None else footing.ceiling
        self._columns, self.footing_, self.measure_ = footing.columns, footing.name, TRUE_OUTCOME
        self._joint = fit

    def _boosted(self, fit: JointFit, trial: Trial) -> list[Any]:
        designs, plan = fit.problem.designs, boosting_plan(self.estimator)
        margins = [model.margins(each) for model, each in zip(fit.models, designs, strict=True)]
        random = generator(self.random_state)
        trees = boost(designs, fit.problem.objective, margins, trial.groups, *plan, random)
        return list(map(BoostedModel, fit.models, trees))

    def _predict(self, design: Design) -> Array:
        outcomes = self._outcomes(design)
        return outcomes[:, 1:] - outcomes[:, :1]

    def _control_outcome(self, design: Design) -> Array:
        return self._outcomes(design)[:, 0]

    def _fits_any_amount(self, design: Design, trial: Trial) -> bool:
        return False

    def _outcomes(self, design: Design) -> Array:
        return self._chances(self._outcome_models, design)

    def _chances(self, models: list[Any], design: Design) -> Array:
        return sigmoid(arm_logits([each.margins(design) for each in models], len(self._ceiling)))

    def _set_findings(self, effects: list[Effect], rates: list[float], is_firm: bool) -> None:
        arms = self.arms_.tolist()
        by_arm = dict(zip(arms, effects, strict=True))
        self.effect_: Any = by_arm if len(arms) > 1 else effects[0]
        self.recording_rates_ = dict(zip([self.control_, *arms], map(float, rates), strict=True))
        self.is_identified_ = bool(is_firm)

    def _state(self) -> State:
        effects = self.effect_.values() if isinstance(self.effect_, dict) else [self.effect_]
        return super()._state() | {
            "footing": self.footing_,
            "effects": [effect.to_dict() for effect in effects],
            "recording_rates": list(self.recording_rates_.values()),
            "is_identified": self.is_identified_,
            "recording_columns": self._columns,
            "ceiling": self._ceiling,
            "outcome_models": [model.state() for model in self._outcome_models],
            "recording_models": [model.state() for model in self._recording_models],
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        layout, names, n_arms = self._encoder.layout, self._encoder.schema.names, len(self.overlap_)
        self.footing_, self._ceiling = state["footing"], state["ceiling"]
        if self.footing_ not in FOOTINGS or self._ceiling.shape != (n_arms,):
            raise ValueError("its footing does not fit its arms")
        effects = list(map(Effect.from_dict, state["effects"]))
        self._set_findings(effects, state["recording_rates"], state["is_identified"])
        self._columns = positions_of(list(state["recording_columns"]), names, "it")
        self._outcome_models = models_from_state(state["outcome_models"], layout, n_arms)
        self._recording_models = models_from_state(
            state["recording_models"],
            layout.select(np.flatnonzero(np.isin(layout.source, self._columns))),
            1 if self.footing_ == "ratio" else n_arms,
        )


def _require_recording_apart(trial: RecordedTrial, adjusters: tuple[int, ...]) -> None:
    """Averaged over a column that moves both, a record is no longer outcome times recording."""
    rate, arms = trial.footing.rate, range(len(trial.arms))
    by_row = rate is not None and any(np.ptp(rate[trial.arm == arm]) for arm in arms)
    if adjusters and (by_row or {*adjusters} & {*trial.footing.columns}):
        raise InputError(
            "This model cannot let recording depend on a column that only adjusts, as it may here.",
            "Make it a feature, or give y=Underreported(...) to another uplift estimator.",
            "Make it a feature.",
        )


def _wrapped(y: Any) -> Underreported:
    return y if isinstance(y, Underreported) else Underreported(y)
