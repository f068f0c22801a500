"""Changes to the input that must leave every result as it is, or only flip its sign."""

import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from subjects import DRAWN, LINEAR, METRICS, MODELS, NO_EFFECT, SUBJECTS, N, every

import halfseen


def assert_same(subject, found, expected, is_exact=None):
    """Where a fit draws rows or features at random, another order amounts to another seed."""
    if is_exact is None:
        is_exact = subject.name not in DRAWN - {"UpliftTree"}  # which draws only rows
    if is_exact:
        assert_allclose(found, expected, atol=2e-5)
    elif subject in MODELS:
        share = 0.3 if subject.name in ("UpliftBoost", "CoTraining", "XLearner") else 0.15
        assert np.abs(found - expected).mean() < share * expected.std()
    else:
        assert found[0] == pytest.approx(expected[0], abs=0.5 * expected[1])


@every(MODELS)
def test_the_data_are_strong_enough_to_tell(subject):
    """A constant model would pass everything below."""
    assert np.corrcoef(subject.usual, subject.score)[0, 1] > 0.6


def test_row_order_leaves_a_tree_its_leaves():
    """The order decides which half finds the splits, so both halves must be able to."""
    random, n = np.random.default_rng(0), 4000
    X, treatment = random.integers(0, 4, (n, 3)), random.integers(0, 2, n)
    effect = (X[:, 0] > 1) * (1 + (X[:, 1] > 1))
    y = treatment * effect + 0.1 * random.standard_normal(n)
    for order in (np.arange(n), np.lexsort((y, treatment)), random.permutation(n)):
        tree = halfseen.uplift.UpliftTree().fit(X[order], y[order], treatment[order])
        assert_allclose(tree.predict(X), effect, atol=0.03)


@every(SUBJECTS, but={"UpliftTree"})
def test_row_order(subject):
    by_arm_and_outcome = np.lexsort((subject.y, getattr(subject, "treatment", subject.y)))
    # Co-training's rehearsal holds rows out by their place.
    is_exact = False if subject.name == "CoTraining" else None
    for order in (by_arm_and_outcome, np.random.default_rng(0).permutation(N)):
        assert_same(subject, subject.result(order), subject.usual, is_exact)


@every(SUBJECTS, "X")
def test_column_order(subject):
    expected = subject.usual if "X" in subject.needs else subject.result(X=subject.X)
    assert_same(subject, subject.result(X=subject.X.iloc[:, ::-1]), expected)


@every(SUBJECTS, "X", but={"scar_test"})  # which is told a column by name
@pytest.mark.parametrize("scale", [[1e-12, 1e12, 7, 1], [1e200, 1e-200, 1, 1]])
def test_units_of_the_features(subject, scale):
    changed = (subject.array + np.array([0, 3, 1e6, -40])) * scale
    assert_allclose(subject.result(X=changed), subject.on_array, atol=2e-5)


@every(
    SUBJECTS,
    "y",
    uplift=True,
    but={
        *NO_EFFECT,
        "CoTraining",
        "UnderreportedUplift",
        "recording_sensitivity",
        "survival_curves",
    },
)  # those take binary outcomes only
def test_units_of_the_outcome(subject):
    amount, result = subject.y + 0.2 * subject.array[:, 3], getattr(subject, "main", subject.result)
    expected, small, large = (np.array(result(y=amount * by), float) / by for by in (1, 1e-9, 1e9))
    for found in (small, large):  # rounding can tip one of a forest's many splits
        assert_same(subject, found, expected, subject.name != "UpliftForest")


@every(SUBJECTS, "sample_weight")
def test_the_scale_of_weights(subject):
    weight = np.random.default_rng(0).lognormal(0, 0.5, N)
    assert_allclose(*(subject.result(sample_weight=weight * by) for by in (1e-4, 1e5)), atol=1e-4)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@every(MODELS, only={"UnderreportedUplift"})
def test_the_scale_of_weights_leaves_the_recording_rates(subject):
    rate = 0.8 + 0.15 * np.tanh(subject.X.d.to_numpy())
    for scale in (1e-8, 1e8):
        model = subject.fit(recording_features="d", recording_rate=rate, sample_weight=scale)
        assert np.abs(model.predict_recording(subject.X) - rate[:, None]).mean() < 0.03


WEIGHT = np.random.default_rng(0).integers(0, 4, N)
REPEATED = np.repeat(np.arange(N), WEIGHT)


@every(MODELS)
def test_whole_weights_equal_repeated_rows_in_a_fit(subject):
    """The weights follow the outcome, so that a fit that ignored them would be far off."""
    is_heavy = (
        subject.y == subject.treatment if subject.is_uplift else subject.X.d * (1 - subject.y) > 0
    )
    weight = WEIGHT + 6 * np.asarray(is_heavy)
    settings = {"penalty": 2.0} if subject.name in LINEAR else {"groups": np.arange(N)}
    settings |= {"CoTraining": {"n_rounds": 0}, "SAREM": {"tol": 1e-9}}.get(subject.name, {})
    settings |= {"baseline": list(subject.X)}
    known = {"prior": 0.3} if "prior" in subject.takes else {}  # its estimate is noisy
    settings |= known
    weighted = subject.result(sample_weight=weight, **settings)
    gap = np.abs(subject.result(np.repeat(np.arange(N), weight), **settings) - weighted)
    if subject.name in LINEAR:
        assert gap.max() < 2e-5
    else:  # leaf sizes, folds and automatic penalties count rows
        assert gap.mean() < 0.7 * np.abs(subject.result(**known) - weighted).mean()


@every(METRICS, "sample_weight", but={"balance"})  # which counts rows
def test_whole_weights_equal_repeated_rows_in_a_metric(subject):
    people = {"groups": np.arange(N)} if "groups" in subject.takes else {}
    weighted, repeated = subject.main(sample_weight=WEIGHT), subject.main(REPEATED, **people)
    # Two fit models, and average precision counts each labelled row as one at its own score.
    loose = {"estimate_prior": 0.1, "scar_test": 0.05, "pu_average_precision": 0.02}
    tolerance = loose.get(subject.name, 1e-6)
    assert float(weighted) == pytest.approx(float(repeated), rel=tolerance)
    if hasattr(weighted, "std_error") and subject.name not in DRAWN:
        assert weighted.std_error == pytest.approx(repeated.std_error, rel=max(tolerance, 1e-3))


@every(SUBJECTS, uplift=True, but=NO_EFFECT)
@pytest.mark.parametrize("swap", [{"control": 1}, {"pos_label": 0}], ids=["arms", "outcomes"])
def test_swapping_flips_the_sign(subject, swap):
    if subject in MODELS:
        assert_same(subject, -subject.result(**swap), subject.usual)
    else:
        assert -float(subject.main(**swap)) == pytest.approx(float(subject.main()))


@every(MODELS)
def test_clone_pickle_and_save(subject, tmp_path):
    model = subject.fitted
    with pytest.raises(NotFittedError):
        subject.predict(clone(model), subject.X)
    model.save(tmp_path / "m")
    joblib.dump(model, tmp_path / "mapped")
    for copy in (
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "mapped", mmap_mode="r"),
        halfseen.load(tmp_path / "m"),
    ):
        assert copy.get_params() == model.get_params()
        assert_array_equal(subject.predict(copy, subject.X), subject.usual)
        assert set(vars(model)) - set(vars(copy)) <= {"history_", "oob_prediction_"}
        copy.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "m").read_bytes()
