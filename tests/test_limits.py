"""Sizes at and past the limits in docs/reference/input.md."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from subjects import METRICS, MODELS, SUBJECTS, N, every

from halfseen import uplift
from halfseen._base import archive
from halfseen._data.tables import hashing, labels, table
from halfseen._engines.terms import basis
from halfseen.errors import InputError


def test_the_docs_state_the_limits():
    docs = Path(__file__).parents[1] / "docs" / "reference"
    text = (docs / "input.md").read_text(encoding="utf-8")
    for limit in (labels.MOST_ARMS, table.MOST_COLUMNS, hashing.MOST_LEVELS, basis.MOST_FEATURES):
        assert f"| {limit:,} |" in text
    assert f"| {archive.MOST_BYTES >> 30} GiB |" in (docs / "model-files.md").read_text("utf-8")


@every(SUBJECTS, "treatment")
def test_too_many_arms(subject):
    with pytest.raises(InputError, match="101 different amounts.*the limit is 100"):
        subject.result(treatment=np.arange(N) % 101, control=0)


def test_the_most_arms():
    arm = np.arange(N) % 100
    model = uplift.TwoModel(control="a00").fit(
        np.ones((N, 1)), arm * 1.0, [f"a{k:02}" for k in arm]
    )
    assert model.predict([[1]])[0] == pytest.approx(np.arange(1, 100))


@every(SUBJECTS, "X")
def test_too_many_columns(subject):
    with pytest.raises(InputError, match="1,099,511,627,776 columns; the limit"):
        subject.result(X=sparse.csr_array((N, 2**40)))


@every(SUBJECTS, "X")
def test_too_many_levels(subject, monkeypatch):
    monkeypatch.setattr(hashing, "MOST_LEVELS", 2)
    with pytest.raises(InputError, match="'region' has more .* than the limit of 2 levels"):
        subject.result(X=subject.X)


@every(MODELS, only={"SLearner", "DRLearner", "AutoUplift", "AutoPU", "ElkanNoto"})
def test_too_many_features_for_terms(subject, monkeypatch):
    monkeypatch.setattr(basis, "MOST_FEATURES", 3)
    with pytest.raises(InputError, match="limit is 3.*linear model"):
        subject.fit()


@every(SUBJECTS, "y", uplift=True, but={"survival_curves"})
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_outcomes_whose_squares_do_not_exist(subject, scale):
    with pytest.raises(InputError, match="largest outcome.*units"):
        subject.result(y=scale * subject.array[:, 0])


@every(SUBJECTS, "X")
def test_a_handful_of_rows_is_fitted_or_refused(subject):
    for n in (2, 4, 6, 12):
        rows = np.append(subject.y.argmax(), np.flatnonzero(subject.y == 0)[: n - 1])
        try:
            found = subject.result(rows, X=subject.X)
        except InputError as error:
            assert any(word in str(error) for word in ("row", "small", "negative"))
        else:
            assert not np.isnan(found).any()


@every(METRICS, only={"pu_precision", "pu_recall", "pu_f1"})
def test_a_missing_threshold(subject):
    with pytest.raises(InputError, match="threshold is missing"):
        subject.result(threshold=np.nan)
