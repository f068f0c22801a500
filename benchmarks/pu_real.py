"""AutoPU on real classes, against the strongest simple methods.

python benchmarks/pu_real.py [tables] [few] [unsaid] [nhanes] [species] [speed]

It needs the data folder (see docs/architecture.md). Set HALFSEEN_CACHE to a folder to keep the
peers' predictions between runs. AutoPU was developed on seeds 0 to 3.
"""

import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from common import geometric_mean, header, real_table, remembered, row, run_sections
from covariates import as_matrix, filled
from pu_peers import cross_fitted, learners, peers
from pu_real_problems import LABELLINGS, TABLES, real_problem
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.tree import DecisionTreeClassifier

from halfseen import pu

SEEDS = range(10, 14)
# Added to both sides of a ratio, or a table that every method gets right would decide the mean.
FLOOR = 0.001
FEW_LABELS = 60


def fitted(problem, **settings):
    model = pu.AutoPU(problem.drivers, baseline=list(problem.table), **settings)
    return model.fit(problem.table[: problem.n], problem.s[: problem.n])


def figures(problem, line):
    """On the test rows: 1 - average precision among the unlabelled, Brier, the prior's error."""
    y, is_open = problem.y[problem.n :], problem.s[problem.n :] == 0
    probability, hidden = line[:-1].reshape(2, -1)
    return (
        1 - average_precision_score(y[is_open], hidden[is_open]),
        np.mean((probability - y) ** 2),
        abs(line[-1] - problem.y[: problem.n].mean()),
    )


def measure(name, labelling, seed):
    """Our figures and then each peer's, and whether our range holds the prior."""
    p = real_problem(name, labelling, seed)
    model = fitted(p, labelling="increasing" if labelling == "risk" else "constant")
    new, prior = p.table[p.n :], model.prior_estimate_
    hidden = model.predict_hidden(new, np.zeros(len(new)))
    ours = np.concatenate([model.predict_proba(new)[:, 1], hidden, [prior.estimate]])
    lines = [ours, *remembered(f"real pu {name} {labelling} {seed}", lambda: peers(p))]
    return [figures(p, line) for line in lines], prior.low <= p.y[: p.n].mean() <= prior.high


def tables():
    for labelling in LABELLINGS:
        names = "1 - AP", "over the best", "Brier", "over the best", "Prior's error", "over DEDPUL"
        header(labelling.capitalize(), *names, "AP minus naive", "Range holds")
        ratios, covered = [], []
        for name in TABLES:
            runs, covers = zip(*(measure(name, labelling, seed) for seed in SEEDS), strict=True)
            ours, *others = np.mean(runs, axis=0)
            others = np.array(others)
            best = np.append(others[:, :2].min(axis=0), others[[1, 3], 2].min())
            ratios.append((ours + FLOOR) / (best + FLOOR))
            covered += covers
            pairs = [(f"{a:.3f}", f"{b:.2f}") for a, b in zip(ours, ratios[-1], strict=True)]
            lead = f"{others[:4, 0].min() - ours[0]:+.3f}"
            row(name, *np.ravel(pairs), lead, f"{sum(covers)} of {len(covers)}")
        means = np.ravel([("", f"{each:.2f}") for each in geometric_mean(ratios, axis=0)])
        row("Geometric mean", *means, "", f"{np.mean(covered):.0%}")


def few():
    """The prior's range by the number of labels."""
    header("Labels", "Labelling", "Range holds", "Median top over bottom", "Prior's median error")
    for n_labels in (20, 50, 300):
        for labelling in LABELLINGS[:2]:
            found = []
            for name in TABLES:
                for p in (real_problem(name, labelling, seed, n_labels) for seed in SEEDS[:2]):
                    got, truth = fitted(p).prior_estimate_, p.y[: p.n].mean()
                    found.append(
                        (got.low <= truth <= got.high, got.high / got.low, got.estimate - truth)
                    )
            covers, ratio, error = np.transpose(found)
            medians = f"{np.median(ratio):.2f}", f"{np.median(np.abs(error)):.3f}"
            row(n_labels, labelling, f"{covers.mean():.0%}", *medians)


def unsaid(seeds=SEEDS):
    """The default range where its assumptions fail, and nothing says so."""

    def mostly_positive(name, seed):
        p = real_problem(name, "even", seed)
        y = p.y if p.y.mean() > 0.5 else 1 - p.y
        chance = FEW_LABELS / y[: p.n].sum()
        return replace(p, y=y, s=y * (np.random.default_rng(seed).random(len(y)) < chance))

    header("Case", "Range holds", "Median top over bottom", "Median estimate over truth")
    for case, make in {
        "Labelling by risk": lambda name, seed: real_problem(name, "risk", seed),
        f"Mostly positive, {FEW_LABELS} labels": mostly_positive,
    }.items():
        found = []
        for p in (make(name, seed) for name in TABLES for seed in seeds):
            got, truth = fitted(p).prior_estimate_, p.y[: p.n].mean()
            found.append((got.low <= truth <= got.high, got.high / got.low, got.estimate / truth))
        covers, *ratios = np.transpose(found)
        row(case, f"{covers.mean():.0%}", *(f"{np.median(each):.2f}" for each in ratios))


def nhanes():
    """Undiagnosed diabetes among the undiagnosed, with age as the driver."""
    frame = real_table("natural/nhanes_hba1c")
    X, s, y = frame.drop(columns=["seqn", "tx", "dx", "gh"]), frame.dx.to_numpy(), frame.gh >= 6.5
    matrix = as_matrix(filled(X))
    naive = [cross_fitted(each, matrix, s, [])[0] for each in learners()]
    ours = [pu.AutoPU(["age"], random_state=seed).fit(X, s).predict_hidden(X, s) for seed in SEEDS]
    header("AUC", "Each run")
    for name, runs in (("Extra trees, LightGBM", naive), ("AutoPU, by seed", ours)):
        row(name, ", ".join(f"{roc_auc_score(y[s == 0], each[s == 0]):.3f}" for each in runs))


def down_sampled_forest(X, s, new, n_trees=500):
    """Each tree has as many background sites as presences (Valavi and others, 2021)."""
    random, sides = np.random.default_rng(0), [np.flatnonzero(s == side) for side in (0, 1)]
    total, new = np.zeros(len(new)), new.astype(np.float32)
    for seed in range(n_trees):
        rows = np.concatenate([random.choice(side, len(sides[1])) for side in sides])
        tree = DecisionTreeClassifier(max_features="sqrt", random_state=seed).fit(X[rows], s[rows])
        total += tree.predict_proba(new, check_input=False)[:, 1]
    return total


def species():
    """Presence-only records of 52 plants, judged on an independent survey."""
    names = "train_po", "train_bg", "test_env", "test_pa"
    records, background, sites, survey = (real_table(f"natural/disdat_nz_{n}") for n in names)
    features, found = list(sites.loc[:, "age":"vpd"]), []
    for name, own in records.groupby("spid"):
        X, new = pd.concat([own, background], ignore_index=True)[features], sites[features]
        s = np.repeat([1, 0], [len(own), len(background)])
        model = pu.AutoPU(case_control=True, baseline=features).fit(X, s)
        forest = remembered(
            f"species {name}", lambda: down_sampled_forest(X.to_numpy(), s, new.to_numpy())
        )
        found.append(
            [roc_auc_score(survey[name], each) for each in (model.predict_proba(new)[:, 1], forest)]
        )
    ours, forest = np.transpose(found)
    header("AutoPU's mean AUC", "Down-sampled forest's", "Species won")
    row(f"{ours.mean():.3f}", f"{forest.mean():.3f}", f"{(ours > forest).sum()} of {len(ours)}")


def speed():
    """One fit, over five-fold cross-fitting of both peers' learners. All use every core."""
    header("Labelling", "AutoPU's median time", "Geometric mean over the peers", "Worst")
    fitted(real_problem("phoneme", "driven", 0))  # which loads the compiled code
    for labelling in LABELLINGS[:2]:
        times = []
        for p in (real_problem(name, labelling, SEEDS[0]) for name in TABLES):
            start = time.perf_counter()
            fitted(p)
            middle = time.perf_counter()
            for learner in learners(-1):
                cross_fitted(learner, p.matrix[: p.n], p.s[: p.n], [])
            times.append((middle - start, time.perf_counter() - middle))
        ours, theirs = np.transpose(times)
        ratios = f"{geometric_mean(ours / theirs):.2f}", f"{max(ours / theirs):.2f}"
        row(labelling, f"{np.median(ours):.2f} s", *ratios)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections({each.__name__: each for each in (tables, few, unsaid, nhanes, species, speed)})
