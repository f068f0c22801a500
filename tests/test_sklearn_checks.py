"""scikit-learn's own checks of an estimator."""

from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator
from subjects import MODELS, every

QUICK = {"n_folds": 2, "n_estimators": 5}
BINARY_ONLY = {"CoTraining", "UnderreportedUplift"}
# What each expected failure must say, so that another cause cannot hide behind it.
WEIGHTS = ("sample_weight` is not equivalent", "needs 5 labelled")
EXPECTED = {
    # Weights are sampling weights: folds, leaf sizes and the automatic penalty count rows.
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS,
    # These two are refused as they should be, but not in the words that scikit-learn looks for.
    "check_n_features_in_after_fitting": ("but the model is expecting 4 features",),
    "check_fit2d_1sample": ("Every row is in the same arm",),
    # Its ten rows are too few to estimate a prior.
    "check_fit2d_1feature": ("needs 5 labelled",),
    # A y of one column is read without a warning.
    "check_supervised_y_2d": ("expected 1 DataConversionWarning",),
}


class Supplied:
    """Invents what the checks cannot pass: the arms, the propensity, and the positive label."""

    def fit(self, X, y, sample_weight=None):
        with self._labelled(y):
            return super().fit(X, y, sample_weight=sample_weight, **self._invented(y))

    @contextmanager
    def _labelled(self, y):
        values, given = np.unique([] if y is None else np.asarray(y)), self.pos_label
        if len(values) == 2 or (len(values) > 2 and type(self).__name__ in BINARY_ONLY):
            self.pos_label = values[-1]
        try:
            yield
        finally:
            self.pos_label = given

    def score(self, X, y):
        with self._labelled(y):
            return super().score(X, y, self._arms(y) if hasattr(self, "control") else None)

    def _invented(self, y):
        if hasattr(self, "control"):
            return {"treatment": self._arms(y)}
        return {"propensity": 1.0} if type(self).__name__ == "PropensityWeighted" else {}

    def _arms(self, y):
        return np.arange(0 if y is None else len(np.asarray(y))) % 2


# At the top of the module, where pickle looks for them.
globals().update({each.name: type(each.name, (Supplied, each.kind), {}) for each in MODELS})


@pytest.mark.filterwarnings("ignore::halfseen.errors.DataWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")  # separable toy data
@every(MODELS)
def test_scikit_learns_checks(subject):
    model = globals()[subject.name](**{k: v for k, v in QUICK.items() if k in subject.settings})
    results = check_estimator(model, on_fail=None, on_skip=None)
    for result in results:
        if result["status"] == "failed":
            error = result["exception"]
            text = f"{error} {error.__cause__}"
            if not any(words in text for words in EXPECTED.get(result["check_name"], ())):
                raise AssertionError(result["check_name"]) from error
    assert sum(result["status"] == "passed" for result in results) > 35
