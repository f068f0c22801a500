"""AutoPU against the published SAR-EM and pulearn.

python benchmarks/pu_accuracy.py [known] [aside] [priors]

It needs the data folder (see docs/architecture.md). Set HALFSEEN_CACHE to a folder to keep the
peers' predictions between runs.
"""

import warnings
from dataclasses import replace

import numpy as np
from common import geometric_mean, header, remembered, row, run_sections
from pu_peers import PEERS
from pu_problems import HELD_ASIDE, PROTOCOL, SIMULATED
from sklearn.metrics import roc_auc_score

from halfseen import pu

SEEDS = 4


def measure(name, kind, seed):
    """By method, (settings, 4) figures: the error of f and of the prior, Brier score, and AUC."""
    p = kind(seed)
    found = {
        peer: remembered(f"pu {name} {seed} {peer}", lambda: np.array(run(p)))
        for peer, run in PEERS.items()
    }
    model = pu.AutoPU(p.features, baseline=list(p.table)).fit(p.table[: len(p.s)], p.s)
    found["ours"] = [np.append(model.predict_proba(p.table[len(p.s) :])[:, 1], model.prior_)]
    truth, prior = found["supervised"][0, :-1] if p.truth is None else p.truth, p.training_y.mean()

    def figures(line):
        f = line[:-1]
        return (
            np.mean((f - truth) ** 2),
            abs(line[-1] - prior),
            np.mean((f - p.y) ** 2),
            roc_auc_score(p.y, f),
        )

    covers = model.prior_estimate_.low <= prior <= model.prior_estimate_.high
    return {method: list(map(figures, lines)) for method, lines in found.items()}, covers


def known(kinds=PROTOCOL | SIMULATED):
    header(
        "Problem",
        "Error of f",
        "over SAR-EM",
        "over pulearn",
        "Error of the prior",
        "over SAR-EM",
        "over pulearn",
        "Brier over SAR-EM",
        "AUC minus naive: logistic, boosted",
        "Range holds the prior",
    )
    ratios, covered = [], []

    def summary(name, lines):
        r = [f"{each:.2f}" for each in geometric_mean(lines, axis=0)]
        row(name, "", *r[:2], "", *r[2:], "", f"{np.mean(covered[-SEEDS * len(lines) :]):.0%}")

    for name, kind in kinds.items():
        runs, covers = zip(*(measure(name, kind, seed) for seed in range(SEEDS)), strict=True)
        mean = {method: np.mean([run[method] for run in runs], axis=0) for method in runs[0]}
        ours, em, other = (mean[method].min(axis=0) for method in ("ours", "SAR-EM", "pulearn"))
        ratios.append(
            [ours[i] / peer[i] for i in (0, 1) for peer in (em, other)] + [ours[2] / em[2]]
        )
        covered += covers
        r, lead = [f"{each:.2f}" for each in ratios[-1]], ours[3] - mean["naive"][:, 3]
        row(
            name,
            f"{ours[0]:.2g}",
            *r[:2],
            f"{ours[1]:.3f}",
            *r[2:],
            f"{lead[0]:+.3f}, {lead[1]:+.3f}",
            f"{sum(covers)} of {SEEDS}",
        )
        if name in (list(PROTOCOL)[-1], list(SIMULATED)[-1]):
            summary("Geometric mean of these", ratios[-8:])
    summary("Geometric mean of all", ratios)


def priors():
    """With labelling made constant, each estimator's mean error, and its mean absolute error."""
    methods = "likelihood", "best-bin", "tice", "kernel", "elkan-noto"
    header("Problem", *methods, "AutoPU")
    for name in ("linear", "curved", "interacting"):
        errors = []
        for p in map(replace(SIMULATED[name], pull=0.0), range(SEEDS)):
            X = p.table[: len(p.s)]
            found = [float(pu.estimate_prior(X, p.s, method)) for method in methods]
            errors.append(np.array([*found, pu.AutoPU().fit(X, p.s).prior_]) - p.training_y.mean())
        row(
            name,
            *(f"{each.mean():+.3f} ({np.abs(each).mean():.3f})" for each in np.transpose(errors)),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections({"known": known, "aside": lambda: known(HELD_ASIDE), "priors": priors})
