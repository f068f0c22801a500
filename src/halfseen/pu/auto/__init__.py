"""The default PU model: a blend of five kinds of model, split into class and propensity."""

from __future__ import annotations

import inspect
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.folds import generator
from halfseen._base.parameters import PU
from halfseen._base.results import ResultTable
from halfseen._causal.labelled import Labelled, read_known_labelling, read_labelling
from halfseen._data.design import Design
from halfseen._data.tables.schema import positions_of
from halfseen._parallel.dispatch import scalable_fit
from halfseen.errors import warn
from halfseen.inference import Estimate
from halfseen.pu.assumptions import ANCHORS
from halfseen.pu.auto.anchors import Anchors
from halfseen.pu.auto.checks import with_checks
from halfseen.pu.auto.fitted import Fitted
from halfseen.pu.auto.fitting import fit_auto
from halfseen.pu.auto.model import SplitModel
from halfseen.pu.auto.prior import hidden_count, is_narrow, prior_of
from halfseen.pu.base import PUEstimator
from halfseen.pu.hidden import HiddenPositives, hidden_list, n_found
from halfseen.typing import Columns, Label, Numbers, Seed, TableLike, VectorLike

FOOTINGS = ("form", "review", "prior", "propensity", "audit")
# A prior of 1 would take an infinite tilt.
_MOST_POSITIVE = 0.999


@documented(PU)
class AutoPU(PUEstimator):
    """The default PU estimator: a blend of linear, sparse, kernel, forest and boosted SAR models.

    The labels fix only the product of the class probability and the propensity. Without an anchor
    (a ``prior``, or known propensities or checked rows in :meth:`fit`), its split assumes that some
    kind of row is surely positive, and ``prior_estimate_`` spans the splits that fit the labels.
    Where they cannot show that labelling varies, the ranking is a naive classifier's.

    Parameters
    ----------
    prior
        The known share of positives among all rows, or its range (low, high).
    labelling : {"constant", "increasing"}
        Whether, given those features, all positives have the same chance of a label, or clearer
        ones a higher chance. The labels then give only a lower bound on the prior.

    Attributes
    ----------
    footing_ : {"form", "review", "prior", "propensity", "audit"}
        The identifying assumption: what the prior rests on.
    is_identified_ : bool
        False where the prior's range is too wide for ``prior_`` to be quoted alone.
    n_hidden_ : Estimate or None
        The positives among the unlabelled rows that were fitted; checked rows count as known. It is
        None for a model saved by halfseen 0.2 or earlier.
    blend_ : ResultTable
        Each candidate ``model``, its ``weight``, its held-out ``log_likelihood`` per row, and the
        ``prior`` that it implies.

    References
    ----------
    Bekker, Robberechts and Davis (2019). Beyond the selected completely at random assumption for
    learning from positive and unlabeled data.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.AutoPU(propensity_features=[2, 3])
    >>> found = model.fit_hidden(data.X, data.s)
    >>> print(model.prior_estimate_.low < data.y.mean() < model.prior_estimate_.high)
    True
    >>> print(data.y[found.rows[:50]].mean() > 0.7)  # most of the list's top are positives
    True
    """

    _runs_in_blocks = True
    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("propensity", "audited", "audit_probability", "reviewed", "sample_weight", "groups"), True
    )
    n_hidden_: Estimate | None

    def __init__(
        self,
        propensity_features: Columns | None = None,
        *,
        prior: float | tuple[float, float] | None = None,
        labelling: str = "constant",
        case_control: bool = False,
        pos_label: Label | None = None,
        baseline: Columns | None = None,
        as_of: str | int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.propensity_features = propensity_features
        self.prior = prior
        self.labelling = labelling
        self.case_control = case_control
        self._keep_shared(pos_label, baseline, as_of, random_state, n_jobs)

    @documented(PU)
    @scalable_fit
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        *,
        propensity: Numbers | None = None,
        audited: VectorLike | None = None,
        audit_probability: VectorLike | None = None,
        reviewed: VectorLike | None = None,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
    ) -> Self:
        """Learn from positive and unlabelled rows, and from any anchors.

        Parameters
        ----------
        propensity
            Each row's known chance of a label if it is positive. Unlabelled rows may lack one.
        audited
            The true class of a random sample of the unlabelled rows; missing for the others.
        audit_probability
            The chance with which each audited row was drawn, where that differs between rows.
        reviewed
            The true class of unlabelled rows that were chosen by their features or scores, such as
            the top of an earlier list; missing for the others.

        Returns
        -------
        self
        """
        checks = {"audited": audited, "audit_probability": audit_probability, "reviewed": reviewed}
        self._fit_held_out(
            X, y, propensity=propensity, sample_weight=sample_weight, groups=groups, **checks
        )
        return self

    @documented(PU)
    def fit_hidden(self, X: TableLike, y: VectorLike, **given: Numbers | None) -> HiddenPositives:
        """Fit, and list the rows that may be hidden positives.

        Each is scored by models that did not see it. Checked rows are left out of the list, and its
        ``total`` is ``n_hidden_`` less the positives that they hold. It needs rows in memory.

        Parameters
        ----------
        **given
            The keywords of :meth:`fit`.

        Returns
        -------
        HiddenPositives
        """
        inspect.signature(self.fit).bind(X, y, **given)
        fitted, rows = self._fit_held_out(X, y, **given)
        total = self.n_hidden_ and self.n_hidden_.plus(-n_found(rows))
        positive, chance = fitted.held_out
        return hidden_list(rows, positive, chance, total, self.footing_ in ANCHORS)

    @property
    def is_identified_(self) -> bool:
        check_is_fitted(self)
        return is_narrow(self.prior_estimate_)

    def _fit_held_out(self, X: Any, s: Any, **given: Any) -> tuple[Fitted, Labelled]:
        """Fit, and return what scores these rows out of sample, and the rows as they were read."""
        with self._fitting():
            shared = self.pos_label, given.get("sample_weight"), given.get("groups")
            checks = {n: given.get(n) for n in ("audited", "audit_probability", "reviewed")}
            if given.get("propensity") is None:
                rows = read_labelling(s, *shared, X=X, **checks)
            else:
                rows = read_known_labelling(s, given["propensity"], *shared, X=X, **checks)
            rows = with_checks(rows, **checks)
            anchors = Anchors.read(self.prior, self.labelling, self.case_control, rows)
            design = self._learn_design(X, rows).without_frame()
            rows = replace(rows, weight=rows.weight / rows.weight.mean())
            columns, random = self._drivers(design, rows), generator(self.random_state)
            fitted = fit_auto(design, columns, rows, anchors, random)
            if rows.audit_chance is not None and not fitted.is_audit_random:
                warn(
                    "The audited rows are not a random sample of the unlabelled ones: their scores "
                    "differ too much. They are used as reviewed rows, which teach the model but do "
                    "not fix the share of positives by themselves. If they were drawn with unequal "
                    "chances, give those as audit_probability."
                )
                rows = replace(rows, audit_chance=None)
            return self._keep(fitted, rows, anchors), rows

    def _drivers(self, design: Design, rows: Labelled) -> list[int]:
        """The input columns that the propensity reads."""
        known = rows.propensity[~np.isnan(rows.propensity)]
        if len(known):
            return list(range(self.n_features_in_ if np.ptp(known) > 0 else 0))
        return self._named_drivers(design, self.propensity_features)

    def _keep(self, fitted: Fitted, rows: Labelled, anchors: Anchors) -> Fitted:
        """An anchor overrules the model's own share of positives, where that is in doubt."""
        self.footing_, prior = prior_of(fitted, rows, anchors)
        self.n_hidden_ = hidden_count(fitted, rows, self.footing_, prior)
        self._model, self.blend_ = fitted.model, ResultTable(fitted.record)
        is_in_doubt = fitted.change is not None or not prior.low < fitted.prior < prior.high
        is_in_doubt |= anchors.is_increasing and self.footing_ == "audit"
        if is_in_doubt and self.footing_ in ("prior", "audit"):
            wanted = min(prior.estimate, _MOST_POSITIVE)
            self._model, fitted = fitted.model_at(wanted), fitted.moved_to(wanted)
        if self.case_control:
            prior = prior.plus(-self.label_rate_).times(1 / (1 - self.label_rate_)).clipped(0, 1)
        self.prior_estimate_ = prior
        return fitted

    def _chances(self, design: Design) -> tuple[Array, Array]:
        both = self._model.chances(design)
        return both[0], both[1]

    def _positive(self, design: Design) -> Array:
        return self._chances(design)[0]

    def _propensity(self, design: Design) -> Array:
        return self._model.propensity(design)

    def _state(self) -> State:
        return super()._state() | {
            "footing": self.footing_,
            "blend": list(self.blend_),
            "n_hidden": self.n_hidden_ and self.n_hidden_.to_dict(),
            "propensity_columns": self._model.driver_columns,
            "model": self._model.state(),
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        self.footing_ = FOOTINGS[FOOTINGS.index(state["footing"])]
        self.blend_ = ResultTable([dict(row) for row in state["blend"]])
        self.n_hidden_ = (
            None if state["n_hidden"] is None else Estimate.from_dict(state["n_hidden"])
        )
        columns = positions_of(list(state["propensity_columns"]), self._encoder.schema.names, "it")
        self._model = SplitModel.from_state(state["model"], self._encoder.layout, columns)
