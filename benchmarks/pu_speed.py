"""The time of the default PU fits, against peers in the same run.

python benchmarks/pu_speed.py [lightgbm] [scar]

Both sides use every core. SIZES=300000 leaves out the larger table.
"""

import os
import time
import warnings

import numpy as np
import pulearn
from common import header, row, run_sections, seconds
from lightgbm import LGBMClassifier
from scipy.special import expit
from sweep_inputs import INPUTS, Input, simulate

from halfseen import pu

SIZES = [int(each) for each in os.environ.get("SIZES", "300000,3000000").split(",")]


def timed(function, *given):
    """The wall time, the processor's time, and the result."""
    wall, processor = time.perf_counter(), time.process_time()
    result = function(*given)
    return time.perf_counter() - wall, time.process_time() - processor, result


def few_features(n_rows):
    """The sweep's table, whose class a few terms describe."""
    data = simulate(Input(n_rows, columns=20), None)
    return data.X, data.s


def many_rules(n_rows):
    """Twenty rules of four features each, for which the dense candidates stay in the blend."""
    random = np.random.default_rng(31)
    X, margin = random.standard_normal((n_rows, 20)), 0.0
    for _ in range(20):
        columns, signs = 1 + random.permutation(11)[:4], random.choice([-1, 1], 4)
        holds = X[:, columns] * signs > random.normal(-0.4, 0.3, 4)
        margin = margin + random.normal() * holds.all(axis=1)
    chance = expit(3.5 * (margin - margin.mean()) / margin.std() - 2) * expit(0.6 * X[:, 0] - 0.8)
    return X, 1 * (random.random(n_rows) < chance)


def lightgbm():
    header("Table, 20 columns", "Rows", "AutoPU", "LGBMClassifier", "Ratio", "In CPU time")
    pu.AutoPU([0]).fit(*many_rules(2000))  # which loads the compiled code
    for table in (few_features, many_rules):
        for n_rows in SIZES:
            X, s = table(n_rows)
            ours, peer = (timed(m.fit, X, s) for m in (pu.AutoPU([0]), LGBMClassifier(verbose=-1)))
            ratios = (f"{ours[kind] / peer[kind]:.2f}" for kind in (0, 1))
            name = table.__name__.replace("_", " ")
            row(name, f"{n_rows:,}", seconds(ours[0]), seconds(peer[0]), *ratios)


def scar():
    """The sweep's peers are quicker. This shows their errors, with labelling made constant."""

    def elkan_noto(X, s):
        learner = LGBMClassifier(n_estimators=80, num_leaves=8, verbose=-1)
        return pulearn.ElkanotoPuClassifier(learner, 0.2, random_state=0).fit(X, s)

    priors = {
        "estimate_prior": pu.estimate_prior,
        "estimate_prior, best-bin": lambda X, s: pu.estimate_prior(X, s, "best-bin"),
        "pulearn, histogram": lambda X, s: pulearn.HistogramMatchPriorEstimator().estimate(X, s).pi,
        "pulearn, EM": lambda X, s: pulearn.ScarEMPriorEstimator().estimate(X, s).pi,
    }
    models = {"ElkanNoto": lambda X, s: pu.ElkanNoto().fit(X, s), "pulearn's": elkan_noto}
    pu.estimate_prior(*many_rules(2000))
    header("Input", "Method", "CPU time", "Error of the prior", "RMSE of the probability")
    for form in ("30,000", "wide"):
        data = simulate(INPUTS[form], None)
        X, truth = data.X, data.positive.mean()
        s = data.positive * (np.random.default_rng(0).random(len(X)) < 0.5)
        for name, method in (priors | models).items():
            _, spent, found = timed(method, X, s)
            error = ""
            if name in models:
                probability = found.predict_proba(X)[:, 1].clip(0, 1)
                found = probability.mean()
                error = f"{np.sqrt(np.mean((probability - data.probability) ** 2)):.3f}"
            row(form, name, seconds(spent), f"{float(found) - truth:+.3f}", error)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_sections({each.__name__: each for each in (lightgbm, scar)})
