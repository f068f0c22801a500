"""What every positive-unlabeled estimator shares."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin

from halfseen._base.arrays import Array, State
from halfseen._base.docstrings import documented
from halfseen._base.estimator import Estimator
from halfseen._base.parameters import COMMON, PU
from halfseen._causal.labelled import Labelled, read_labelling
from halfseen._data.design import Design, Layout
from halfseen._data.encoder import learn_encoder
from halfseen._data.tables.labels import read_labelled
from halfseen._data.tables.schema import positions_of
from halfseen._data.tables.vectors import (
    read_probabilities,
    read_weights,
    require_length,
    require_same_index,
)
from halfseen._engines.objectives import hidden_probability, label_log_likelihoods
from halfseen._parallel.dispatch import row_by_row, scalable_fit
from halfseen.errors import warn
from halfseen.inference import Estimate
from halfseen.learners import models_from_state
from halfseen.typing import Label, Numbers, TableLike, VectorLike


class PUEstimator(ClassifierMixin, Estimator):
    """What all PU estimators share. They model the class f(x) and the labelling propensity e(x).

    Labelled and unlabelled rows must come from one sample, and a labelled row is a positive. They
    follow scikit-learn, so ``clone``, pipelines, searches and pickling work.

    Attributes
    ----------
    prior_ : float
        The class prior, which is the share of positives.
    prior_estimate_ : Estimate
        The same with its 95% interval. Unless the propensities are known, the interval holds only
        if the models have the right form: the data alone fix just the product f * e.
    label_rate_ : float
        The share of labelled rows.
    classes_ : array
        The negative and the positive class: the values of ``s``, or 0 and 1 if it had more.

    Examples
    --------
    >>> from halfseen import datasets, pu
    >>> data = datasets.make_pu(2000, 4)
    >>> model = pu.LinearSAR(propensity_features=[2, 3]).fit(data.X, data.s)
    >>> row = data.X[:1]
    >>> model.predict(row), model.predict_proba(row).round(2)
    (array([0]), array([[0.73, 0.27]]))
    >>> model.predict_propensity(row).round(2)
    array([0.61])
    >>> model.predict_hidden(row, [0]).round(2)  # given that it has no label
    array([0.12])
    >>> round(model.score(data.X, data.s), 2)
    -0.34
    """

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    case_control = False
    pos_label: Label
    prior_estimate_: Estimate

    @documented(PU)
    @scalable_fit
    def fit(
        self,
        X: TableLike,
        y: VectorLike,
        *,
        sample_weight: VectorLike | None = None,
        groups: VectorLike | None = None,
    ) -> Self:
        """Learn the true class from positive and unlabelled rows.

        Returns
        -------
        self
        """
        with self._fitting():
            rows = read_labelling(y, self.pos_label, sample_weight, groups, X=X)
            self._fit(self._learn_design(X, rows), rows)
        return self

    @row_by_row
    def predict_proba(self, X: TableLike) -> Array:
        """Predict the probabilities of the true classes.

        Parameters
        ----------
        X
            A table, a list of records, or one record, which counts as a table of one row.

        Returns
        -------
        (n, 2) array
            The chances of being negative and of being positive.
        """
        if (scores := self._record_scores(X)) is not None:
            positive = scores[:, 0]
        else:
            with self._reading(X) as design:
                positive = self._class_probability(design)
        return np.column_stack([1 - positive, positive])

    @documented(COMMON)
    @row_by_row
    def predict(self, X: TableLike) -> Array:
        """Predict the likelier true class.

        Returns
        -------
        (n,) array
            Each is one of ``classes_``.
        """
        is_positive = self.predict_proba(X)[:, 1] > 0.5
        return self.classes_[is_positive.astype(int)]

    @documented(COMMON)
    @row_by_row
    def predict_propensity(self, X: TableLike) -> Array:
        """Predict the labelling propensity.

        Returns
        -------
        (n,) array
            Each row's chance of a label if it is positive.
        """
        if (scores := self._record_scores(X)) is not None:
            return scores[:, 1]
        with self._reading(X) as design:
            return self._propensity(design)

    @documented(PU)
    @row_by_row
    def predict_hidden(
        self, X: TableLike, s: VectorLike, propensity: Numbers | None = None
    ) -> Array:
        """Predict the true class given the label too, P(y=1 | x, s).

        Parameters
        ----------
        propensity
            These rows' own propensities. Where they are known, they replace the model's.

        Returns
        -------
        (n,) array
            1 for labelled rows, and else the chance of a hidden positive.
        """
        require_same_index(X=X, s=s, propensity=propensity)
        positive, chance, labelled = self._predict_with_labels(X, s)
        if propensity is not None:
            known = read_probabilities(propensity, len(chance), "propensity", allow_missing=True)
            chance = np.where(np.isnan(known), chance, known)
        return hidden_probability(positive, chance, labelled)

    @documented(PU)
    def score(self, X: TableLike, y: VectorLike, sample_weight: VectorLike | None = None) -> float:
        """The mean log-likelihood of the labels; accuracy would count hidden positives as wrong.

        Returns
        -------
        float
            Higher is better.
        """
        require_same_index(X=X, sample_weight=sample_weight)
        positive, propensity, labelled = self._predict_with_labels(X, y)
        weight = read_weights(sample_weight, len(labelled))
        return float(
            np.average(label_log_likelihoods(positive * propensity, labelled), weights=weight)
        )

    @property
    def prior_(self) -> float:
        return self.prior_estimate_.estimate

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _fit(self, design: Design, rows: Labelled) -> None:
        raise NotImplementedError

    def _positive(self, design: Design) -> Array:
        raise NotImplementedError

    def _propensity(self, design: Design) -> Array:
        raise NotImplementedError

    def _chances(self, design: Design) -> tuple[Array, Array]:
        """Both of those, for a model that has them at once."""
        return self._positive(design), self._propensity(design)

    def _class_probability(self, design: Design) -> Array:
        return self._outputs(design)[:, 0] if self.case_control else self._positive(design)

    def _outputs(self, design: Design) -> Array:
        """In a case-control sample, the unlabelled rows alone stand for the population."""
        positive, chance = self._chances(design)
        if self.case_control:
            positive = hidden_probability(positive, chance, np.zeros_like(positive))
        return np.column_stack([positive, chance])

    @row_by_row
    def _both_outputs(self, X: Any) -> Array:
        with self._reading(X) as design:
            return self._outputs(design)

    def _score_columns(self, X: Any) -> dict[str, Array]:
        both = self._both_outputs(X)
        return {"probability": both[:, 0], "propensity": both[:, 1]}

    def _named_drivers(self, design: Design, features: Any) -> list[int]:
        """The positions of the features on which labelling may depend."""
        positions = positions_of(features, self._encoder.schema.names, "propensity_features")
        if design.width and np.isin(design.layout.source, positions).all():
            warn(
                "Every feature is a propensity feature, so the data cannot tell the class from "
                "the propensity, and the two may be swapped. Name only the features that "
                "labelling depends on."
            )
        return positions

    def _keep_shared(
        self, pos_label: Any, baseline: Any, as_of: Any, random_state: Any, n_jobs: int | None
    ) -> None:
        self.pos_label = pos_label
        self.baseline = baseline
        self.as_of = as_of
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn_design(self, X: Any, rows: Labelled) -> Design:
        encoder, design = learn_encoder(
            X, rows.weight, self.baseline, groups=rows.groups, as_of=self.as_of
        )
        self._set_encoder(encoder)
        self._set_classes(*rows.classes)
        self.label_rate_ = float(np.average(rows.labelled, weights=rows.weight))
        return design

    def _set_classes(self, unlabelled: Any, labelled: Any) -> None:
        self._unlabelled, self.pos_label_ = unlabelled, labelled
        self.classes_ = np.array([0, 1] if unlabelled is None else [unlabelled, labelled])

    def _predict_with_labels(self, X: Any, s: Any) -> tuple[Array, Array, Array]:
        require_same_index(X=X, s=s)
        with self._reading(X) as design:
            labelled = read_labelled(s, self.pos_label_, may_lack_positives=True).values
            require_length(len(labelled), len(design), "s")
            return *self._chances(design), labelled

    def _state(self) -> State:
        return {
            "classes": [self._unlabelled, self.pos_label_],
            "label_rate": self.label_rate_,
            "prior": self.prior_estimate_.to_dict(),
        }

    def _restore(self, state: State) -> None:
        self._set_classes(*state["classes"])
        self.label_rate_ = float(state["label_rate"])
        self.prior_estimate_ = Estimate.from_dict(state["prior"])


class ModelPair(PUEstimator):
    """A PU estimator that holds one model of the class and one of the propensity."""

    _class_model: Any
    _propensity_model: Any
    _propensity_columns: list[int]

    def _positive(self, design: Design) -> Array:
        return self._class_model.predict(design)

    def _propensity(self, design: Design) -> Array:
        return self._propensity_model.predict(design.of_features(self._propensity_columns))

    def _propensity_design(self, design: Design, features: Any) -> Design:
        """Settle the propensity's columns, and return them."""
        self._propensity_columns = self._named_drivers(design, features)
        return design.of_features(self._propensity_columns)

    def _propensity_layout(self) -> Layout:
        return self._encoder.layout.of_features(self._propensity_columns)

    def _state(self) -> State:
        return super()._state() | {
            "propensity_columns": self._propensity_columns,
            "class_model": self._class_model.state(),
            "propensity_model": self._propensity_model.state(),
        }

    def _restore(self, state: State) -> None:
        super()._restore(state)
        names = self._encoder.schema.names
        self._propensity_columns = positions_of(list(state["propensity_columns"]), names, "it")
        (self._class_model,) = models_from_state([state["class_model"]], self._encoder.layout, 1)
        own = self._propensity_layout()
        (self._propensity_model,) = models_from_state([state["propensity_model"]], own, 1)
