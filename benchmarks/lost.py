"""Lost outcomes and heavy tails: the figures in docs/benchmarks/inference.md.

python benchmarks/lost.py coverage ROWS DRAWS IS_BINARY | rule DRAWS | tails DRAWS
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
from scipy.special import expit

from halfseen._causal.study import read_study
from halfseen.analysis.caps import Cap
from halfseen.analysis.heavy_tails import differ
from halfseen.analysis.losses import could_explain
from halfseen.effects.average import effect_of
from halfseen.effects.losses import losses_of


def curved(random, n, is_binary):
    """The arms lose a quarter of their outcomes, at opposite ends of the outcome's U shape."""
    X, t = random.normal(size=(n, 3)), random.integers(0, 2, n)
    bend = np.minimum(X[:, 0] ** 2, 4) - 1
    margins = 0.8 * bend + np.sin(2 * X[:, 1]) + np.array([[0], [1]]) * (0.5 + 0.3 * X[:, 2])
    means = expit(margins) if is_binary else margins
    own = means[t, np.arange(n)]
    y = random.random(n) < own if is_binary else own + random.normal(size=n)
    is_lost = random.random(n) < expit(np.where(t, 0.7, -0.7) * bend + 0.4 * X[:, 1] - 1.2)
    return X, np.where(is_lost, np.nan, y), t, means[1] - means[0]


def coverage(n, draws, is_binary):
    truth, rows = curved(np.random.default_rng(0), 2_000_000, is_binary)[3].mean(), []
    for seed in range(1, draws + 1):
        X, y, t, _ = curved(np.random.default_rng(seed), n, is_binary)
        study = read_study(y, t, {"X": X, "missing_outcome": "lost"})
        plain = read_study(y, t, {"missing_outcome": "lost"}).trial
        found = [effect_of(study.trial, 1, study.expected, estimand=e) for e in ("ate", "att")]
        found.append(effect_of(plain, 1, None))
        rows.append([(e.low <= truth <= e.high, e.estimate - truth, e.std_error) for e in found])
    for name, each in zip(("ATE", "ATT", "rows left out"), np.swapaxes(rows, 0, 1), strict=True):
        covered, bias, error = each.mean(axis=0)
        spread = each[:, 1].std()
        print(f"{name}: covers {covered:.1%}, bias {bias:+.4f}, SD {spread:.4f}, SE {error:.4f}")


# The drop in a 30% risk, then the shares lost: (survivors, deaths) in control, and on the drug.
LOSSES = {
    "no effect; 40% of deaths on the drug lost": (0, (0.04, 0.04), (0.04, 0.4)),
    "no effect; 20% of deaths on the drug lost": (0, (0.04, 0.04), (0.04, 0.2)),
    "no effect; 20% of control survivors lost": (0, (0.2, 0.04), (0.04, 0.04)),
    "no effect; as many lost, but of other outcomes": (0, (0.14, 0), (0, 0.33)),
    "5 points; 20% lost in each arm": (0.05, (0.2, 0.2), (0.2, 0.2)),
    "10 points; 20% lost in each arm": (0.1, (0.2, 0.2), (0.2, 0.2)),
    "5 points; 5% and 7% lost": (0.05, (0.05, 0.05), (0.07, 0.07)),
    "10 points; 5% and 7% lost": (0.1, (0.05, 0.05), (0.07, 0.07)),
    "10 points; 5% and 15% lost": (0.1, (0.05, 0.05), (0.15, 0.15)),
}


def rule(draws):
    for name, (drop, *losses) in LOSSES.items():
        cells = []
        for n in (500, 2000, 20_000):
            clear = stopped = 0
            for seed in range(draws):
                random = np.random.default_rng(seed)
                t = random.integers(0, 2, n)
                died = 1 * (random.random(n) < 0.3 - drop * t)
                y = np.where(random.random(n) < np.array(losses)[t, died], np.nan, 1 - died)
                trial = read_study(y, t, {"missing_outcome": "lost"}).trial
                if effect_of(trial, 1, None).is_positive:
                    clear, stopped = (
                        clear + 1,
                        stopped + could_explain(losses_of(trial, 1, None), 1),
                    )
            cells.append(f"{clear / draws:.0%}, {(clear - stopped) / draws:.0%}")
        print(f"| {name} | {' | '.join(cells)} |")


def spend(random, t, rate, spread, lift):
    return (random.random(len(t)) < rate * (1 + lift * t)) * random.lognormal(4, spread, len(t))


def with_orders(y, rows, count):
    y[np.flatnonzero(rows)[:count]] = 30 * np.sort(y)[-10]
    return y


TAILS = {
    "normal": lambda r, t: r.normal(size=len(t)) + 4 * t / np.sqrt(len(t)),
    "exponential": lambda r, t: r.exponential(size=len(t)) + 4 * t / np.sqrt(len(t)),
    "1% buy, log-normal 0.85": lambda r, t: spend(r, t, 0.01, 0.85, 0.5),
    "10% buy, log-normal 1": lambda r, t: spend(r, t, 0.1, 1, 0.2),
    "10% buy, log-normal 2": lambda r, t: spend(r, t, 0.1, 2, 0.2),
    "an order hides an effect": lambda r, t: with_orders(spend(r, t, 0.1, 1, 1), t == 0, 1),
    "five orders make one": lambda r, t: with_orders(spend(r, t, 0.1, 1, 0), t == 1, 5),
}


def tails(draws):
    for name, make in TAILS.items():
        cells = []
        for n in (2000, 20_000):
            notes = 0
            for seed in range(draws):
                random = np.random.default_rng(seed)
                t = random.integers(0, 2, n)
                trial = read_study(make(random, t), t, {}).trial
                if (cap := Cap.of_the_few(trial)) is not None:
                    capped = replace(trial, outcome=cap.applied(trial.outcome))
                    notes += differ(effect_of(trial, 1, None), effect_of(capped, 1, None))
            cells.append(f"{notes / draws:.1%}")
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"coverage": coverage, "rule": rule, "tails": tails}[sys.argv[1]](*map(int, sys.argv[2:]))
