"""Other PU methods. Each gives rows of P(y=1|x) for the test rows, with the prior at the end.

Where a peer gives several rows, for different settings, the benchmark credits it with the best.
"""

import numpy as np
from common import ROOT  # noqa: F401  (it puts plain on the path)
from sklearn.linear_model import LogisticRegression
from uplift_peers import THREADS, TunedLightGBM

import plain  # isort: skip


def _split(problem):
    return problem.matrix[: len(problem.s)], problem.matrix[len(problem.s) :]


def _result(model, problem):
    found, n = model.predict_proba(problem.matrix)[:, 1].clip(0, 1), len(problem.s)
    return np.append(found[n:], found[:n].mean())


def _learners():
    from lightgbm import LGBMClassifier

    trees = LGBMClassifier(n_estimators=80, num_leaves=8, n_jobs=THREADS, verbose=-1)
    return LogisticRegression(max_iter=500), trees


def sar_em(problem):
    """Without the authors' last step, a refit by the weighted risk, which mostly does harm.

    The penalty is theirs. A warm-started solver stands in for liblinear, only to save time.
    """
    learner = LogisticRegression(solver="newton-cholesky", warm_start=True, tol=1e-5)
    return [
        _result(plain.sar_em(_split(problem)[0], problem.s, problem.columns, learner)[0], problem)
    ]


def pulearn(problem):
    import pulearn as peer

    X, s = _split(problem)[0], problem.s
    models = [peer.ElkanotoPuClassifier(each, 0.2, random_state=0) for each in _learners()]
    found = [_result(model.fit(X, s), problem) for model in models]
    for estimator in (peer.ScarEMPriorEstimator(), peer.HistogramMatchPriorEstimator()):
        prior = float(np.clip(estimator.estimate(X, s).pi, 0.01, 0.99))
        found.append(_result(peer.NNPUClassifier(prior, random_state=0).fit(X, s), problem))
        found[-1][-1] = prior
    return found


def naive(problem):
    """Logistic regression, and then boosting, with the unlabelled rows taken as negatives."""
    return [_result(each.fit(_split(problem)[0], problem.s), problem) for each in _learners()]


def supervised(problem):
    """The mean of two models of the true classes: the stand-in for an unknown P(y=1|x)."""
    (X, new), y = _split(problem), problem.training_y
    trees = TunedLightGBM().fit(X, y).predict(new).clip(0, 1)
    return [np.append((trees + _learners()[0].fit(X, y).predict_proba(new)[:, 1]) / 2, y.mean())]


PEERS = {"SAR-EM": sar_em, "pulearn": pulearn, "naive": naive, "supervised": supervised}
