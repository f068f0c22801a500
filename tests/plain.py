"""Slow, literal versions of the papers' algorithms. The benchmarks time them too."""

import numpy as np
from scipy import sparse
from sklearn.base import clone


def standardised(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def cotraining(X, y, treatment, classifier, n_rounds):
    """The loop as the paper gives it. Returns the (row, label) picks of each round, and M_U."""
    treated, control = np.flatnonzero(treatment == 1), np.flatnonzero(treatment == 0)
    sets = [(list(rows), list(y[rows])) for rows in (treated, control, treated, control)]
    waiting = [list(control), list(treated), list(control), list(treated)]

    def fit_all():
        (t_rows, t_y), (c_rows, c_y) = sets[2:]
        total = len(t_rows) + len(c_rows)
        weight = np.repeat(
            [0.5 * total / len(t_rows), 0.5 * total / len(c_rows)], [len(t_y), len(c_y)]
        )
        z = np.concatenate([t_y, 1 - np.array(c_y)])
        uplift = clone(classifier).fit(X[t_rows + c_rows], z, sample_weight=weight)
        return [uplift, uplift, *(clone(classifier).fit(X[r], labels) for r, labels in sets[:2])]

    history, choosers = [], fit_all()
    for _ in range(n_rounds):
        picks = []
        for index, chooser in enumerate(choosers):
            if not waiting[index]:
                continue
            p = chooser.predict_proba(X[waiting[index]])[:, 1]
            best = np.argmax(np.maximum(p, 1 - p))
            label = int(p[best] <= 0.5) if index == 1 else int(p[best] > 0.5)
            row = waiting[index].pop(best)
            sets[index][0].append(row)
            sets[index][1].append(label)
            picks.append((row, label))
        if not picks:
            break
        history.append(picks)
        choosers = fit_all()
    return history, choosers[0]


def sar_em(X, s, columns, classifier, tol=1e-4, max_iter=500):
    """SAR-EM as published. Returns the class model, the propensity model and the rounds run."""
    Xe, twice = X[:, columns], (sparse.vstack if sparse.issparse(X) else np.vstack)([X, X])
    both_labels = np.repeat([1, 0], len(s))
    balanced = np.where(s == 1, 1 - s.mean(), s.mean())
    class_model = clone(classifier).fit(X, s, sample_weight=balanced)
    f = class_model.predict_proba(X)[:, 1]
    propensity_model = clone(classifier).fit(Xe, s, sample_weight=s + (1 - s) * f)
    e = propensity_model.predict_proba(Xe)[:, 1]
    likelihoods, propensities = [], []
    while len(likelihoods) < max_iter:
        expected = s + (1 - s) * f * (1 - e) / (1 - f * e)
        propensity_model.fit(Xe, s, sample_weight=expected)
        class_model.fit(twice, both_labels, sample_weight=np.concatenate([expected, 1 - expected]))
        f, e = class_model.predict_proba(X)[:, 1], propensity_model.predict_proba(Xe)[:, 1]
        likelihoods.append(np.mean(np.log(np.where(s == 1, f * e, 1 - f * e))))
        propensities = [*propensities[-9:], e[s == 0]]
        if len(likelihoods) >= 10 and max(likelihoods[-10:]) - likelihoods[-10] < tol:
            slopes = np.polyfit(np.arange(10), np.array(propensities), 1)[0]
            if np.abs(slopes).mean() < tol:
                break
    return class_model, propensity_model, len(likelihoods)


def effect_scores(y, treatment):
    """Each row's doubly robust score, with the arms' means and shares."""
    p, with_treatment, without = (
        treatment.mean(),
        y[treatment == 1].mean(),
        y[treatment == 0].mean(),
    )
    residual = np.where(treatment == 1, (y - with_treatment) / p, -(y - without) / (1 - p))
    return with_treatment - without + residual


def toc(y, score, treatment):
    """For k = 1..n, the mean score of the top k rows minus that of all, with ties averaged."""
    effect = effect_scores(y, treatment)
    pooled = np.array([effect[score == value].mean() for value in sorted(score, reverse=True)])
    return np.array([pooled[:k].mean() - effect.mean() for k in range(1, len(y) + 1)])


def qini(y, score, treatment):
    return np.mean(np.arange(1, len(y) + 1) / len(y) * toc(y, score, treatment))
