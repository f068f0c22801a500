"""The default PU model: linear, sparse and boosted SAR models, blended on held-out likelihood."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen._base.arrays import Array, State
from halfseen._base.folds import generator
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import (
    Labelled,
    read_audit,
    read_known_labelling,
    read_labelling,
    require_possible_prior,
)
from halfseen._data.design import Design
from halfseen._parallel.dispatch import scalable_fit
from halfseen.errors import InputError, warn
from halfseen.pu.auto.blend import Margin, fit_blend, moved_to_prior
from halfseen.pu.auto.candidates import Candidates
from halfseen.pu.auto.prior import is_narrow, prior_of
from halfseen.pu.base import ModelPair

FOOTINGS = ("form", "prior", "propensity", "audit")


class AutoPU(ModelPair):
    """Fits several models of the class and the propensity, and blends them.

    The labels fix only the product of the two. Without an anchor (a known ``prior``, or
    ``propensity`` or ``audited`` in :meth:`fit`), the split assumes that some kind of row is
    surely positive, and ``prior_estimate_`` spans the splits that fit the labels.

    Parameters
    ----------
    propensity_features : names or positions, optional
        The features on which labelling may depend. With none, the propensity is a constant.
    prior : float, optional
        The known share of positives among all rows.

    The other parameters and attributes are those of :class:`~halfseen.pu.base.PUEstimator`.

    Attributes
    ----------
    footing_ : {"form", "prior", "propensity", "audit"}
        What the prior rests on.
    is_identified_ : bool
        False where the prior's range is too wide for ``prior_`` to be quoted alone.
    blend_ : ResultTable
        Each candidate ``model``, its ``weight``, its held-out ``log_likelihood`` per row, and
        the ``prior`` that it implies.
    """

    _runs_in_blocks = True
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("propensity", "audited", "sample_weight", "groups"), True
    )

    def __init__(
        self,
        propensity_features: Any = None,
        *,
        prior: float | None = None,
        pos_label: Any = None,
        baseline: Any = None,
        as_of: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.prior = prior
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    @scalable_fit
    def fit(
        self,
        X: Any,
        y: Any,
        *,
        propensity: Any = None,
        audited: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from features ``X`` and labels ``y``, with at most one anchor.

        Parameters
        ----------
        propensity : number or (n,), optional
            Each row's known chance of a label if it is positive. Unlabelled rows may lack one.
        audited : (n,), optional
            The true class of a random sample of the unlabelled rows; missing for the others.
        """
        with self._fitting():
            shared = self.pos_label, sample_weight, groups
            if sum(each is not None for each in (self.prior, propensity, audited)) > 1:
                raise InputError(
                    "A known prior, known propensities and an audit each fix the share of "
                    "positives, and may disagree.",
                    "Give only the one that you trust most.",
                )
            if propensity is None:
                rows = read_labelling(y, *shared, X=X, audited=audited)
            else:
                rows = read_known_labelling(y, propensity, *shared, X=X)
            if audited is not None:
                audit = read_audit(audited, rows.labelled, rows.classes[1])
                if not rows.weight[~np.isnan(audit)].any():
                    raise InputError(
                        "Every audited row has a weight of zero.", "Correct the weights."
                    )
                rows = replace(rows, audit=audit)
            self._fit(self._learn_design(X, rows).without_frame(), rows)
        return self

    @property
    def is_identified_(self) -> bool:
        check_is_fitted(self)
        return is_narrow(self.prior_estimate_)

    def _fit(self, design: Design, rows: Labelled) -> None:
        prior = None if self.prior is None else require_possible_prior(self.prior, rows)
        is_known = ~np.isnan(rows.propensity)
        columns = self._propensity_design(
            design, None if is_known.any() else self.propensity_features
        )
        if is_known.any() and np.ptp(rows.propensity[is_known]) > 0:
            self._propensity_columns, columns = list(range(self.n_features_in_)), design
        rows = replace(rows, weight=rows.weight / rows.weight.mean())
        maker = Candidates(design, columns, rows, prior, generator(self.random_state))
        blend = fit_blend(maker)
        self.footing_, self.prior_estimate_ = prior_of(maker, blend)
        models, found = blend.models, self.prior_estimate_
        is_off = (
            self.footing_ == "audit"
            and not found.low <= maker.mean(models[0].predict(design)) <= found.high
        )
        if is_off:
            warn(
                "The audit finds a share of positives that the model does not, so labelling may "
                "depend on more than the features named. The probabilities are moved to match it."
            )
        if is_off or prior is not None:
            models = moved_to_prior(maker, models, min(found.estimate, 0.999))
        self._class_model, self._propensity_model = models
        self.blend_ = ResultTable(blend.record)

    def _propensity(self, design: Design) -> Array:
        return self._propensity_model.predict(design, design.of_features(self._propensity_columns))

    def _state(self) -> State:
        return super()._state() | {"footing": self.footing_, "blend": list(self.blend_)}

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.footing_ = FOOTINGS[FOOTINGS.index(state["footing"])]
        self.blend_ = ResultTable([dict(row) for row in state["blend"]])

    def _read_model(self, state: State, own: Any) -> Any:
        return Margin.from_state(state, self._encoder.layout, own)
