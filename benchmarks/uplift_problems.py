"""Trials with a known effect: simulated on real covariates, and three public benchmarks."""

import zlib
from dataclasses import dataclass

import numpy as np
from common import real_table
from covariates import Drivers, filled, standardised
from scipy.special import expit, logit

TEST_ROWS = 2000


@dataclass(frozen=True)
class Problem:
    """The first ``len(y)`` rows of the table are for training, and ``truth`` is for the last."""

    table: object
    y: np.ndarray
    treatment: np.ndarray
    truth: np.ndarray
    is_randomised: bool


def _smooth(d):
    a, b = d.numbers(2)
    return np.sin(1.5 * a) + 1.5 * np.tanh(b)


def _stepped(d):
    (a,), (b,) = d.numbers(1), d.any(1)
    return 1.0 * (a > np.quantile(a, d.random.uniform(0.3, 0.7))) - 0.7 * (b > 0)


def _interacting(d):
    (a, b), (c,) = d.numbers(2), d.any(1)
    return 2.0 * (a > 0) * (c > 0) + 0.5 * b * (c <= 0)


def _harmed_few(d):
    (a,), (b,) = d.numbers(1), d.any(1)
    return -1.0 * (a + 0.5 * b > np.quantile(a + 0.5 * b, 0.8))


def _three_way(d):
    a, b, c = d.any(3)
    return 1.0 * (a > np.median(a) - 1e-9) * (b < 0.5) * (c > -0.5)


SHAPES = {
    "constant": lambda d: np.zeros(len(d.table)),
    "linear": lambda d: d.linear(3),
    "smooth": _smooth,
    "stepped": _stepped,
    "interacting": _interacting,
    "harm": _harmed_few,
    "mixed": lambda d: standardised(_smooth(d)) + standardised(_interacting(d)),
    "many small": lambda d: d.linear(15),
    "bump": lambda d: np.exp(-np.square(d.numbers(2)).sum(axis=0) / 2),
    "product": lambda d: np.prod(d.numbers(2), axis=0).clip(-4, 4),
    "three-way": _three_way,
    "levels": lambda d: d.linear(2),
}


@dataclass(frozen=True)
class Kind:
    """``mean`` and ``spread`` are those of the effect, on the outcome's own scale."""

    source: str
    n_rows: int
    shape: str
    outcome: str
    mean: float
    spread: float
    rate: float = 0.3
    treated_share: float = 0.5
    confounding: float = 0.0

    def __call__(self, seed):
        random = np.random.default_rng([seed, zlib.crc32(repr(self).encode())])
        drivers = Drivers(self.source, self.n_rows + TEST_ROWS, random)
        prognosis = drivers.prognosis()
        effect = self.mean + self.spread * standardised(SHAPES[self.shape](drivers))
        pull = standardised(prognosis + drivers.linear(2))
        t = random.random(len(pull)) < expit(logit(self.treated_share) + self.confounding * pull)
        y, truth = self._outcomes(prognosis, effect, t, random)
        n = self.n_rows
        return Problem(drivers.table, y[:n], t[:n].astype(int), truth[n:], not self.confounding)

    def _outcomes(self, prognosis, effect, t, random):
        n, base = len(t), logit(self.rate) + prognosis
        if self.outcome in ("normal", "heavy tails"):
            noise = (
                random.standard_normal(n) if self.outcome == "normal" else random.standard_t(3, n)
            )
            return 1.5 * prognosis + t * effect + noise, effect
        if self.outcome == "counts":
            means = np.exp([0.5 * prognosis, 0.5 * prognosis + effect])
            return 1.0 * random.poisson(np.where(t, means[1], means[0])), means[1] - means[0]
        without, treated = expit(base), expit(base + effect)
        if self.outcome == "risk difference":
            without = 0.15 + 0.6 * without
            treated = (without + effect).clip(0.01, 0.99)
        y = 1 * (random.random(n) < np.where(t, treated, without))
        if self.outcome == "revenue":
            basket = 40 * np.exp(0.2 * prognosis)
            return y * basket * random.lognormal(-0.32, 0.8, n), basket * (treated - without)
        return y, treated - without


KINDS = {
    "constant": Kind("actg175", 1000, "constant", "normal", 0.5, 0),
    "constant odds ratio": Kind("ist", 10_000, "constant", "odds", 0.4, 0),
    "tiny, linear": Kind("nhanes", 300, "linear", "normal", 0.3, 0.7),
    "linear": Kind("adult", 5000, "linear", "odds", 0.3, 0.6),
    "smooth": Kind("covertype", 5000, "smooth", "normal", 0.3, 0.4),
    "stepped": Kind("hillstrom", 20_000, "stepped", "risk difference", 0.05, 0.05),
    "interacting": Kind("acic", 2800, "interacting", "normal", 0.3, 0.6),
    "harm to some": Kind("ist", 8000, "harm", "risk difference", 0.04, 0.08),
    "rare outcome": Kind("diabetes", 50_000, "linear", "odds", 0.3, 0.4, rate=0.012),
    "unequal arms": Kind("adult", 20_000, "smooth", "odds", 0.3, 0.5, treated_share=0.9),
    "revenue": Kind("hillstrom", 30_000, "stepped", "revenue", 0.4, 0.4, rate=0.04),
    "confounded": Kind("nhanes", 4000, "smooth", "normal", 0.3, 0.4, confounding=1.0),
    "large": Kind("starbucks", 200_000, "mixed", "odds", 0.2, 0.3),
}
# Fixed before any tuning, and first run after it.
HELD_ASIDE = {
    "many small effects": Kind("twins", 4000, "many small", "normal", 0.3, 0.4),
    "bump, heavy tails": Kind("segmentation", 2000, "bump", "heavy tails", 0.5, 0.7),
    "categories": Kind("mushroom", 4000, "levels", "risk difference", 0.05, 0.1),
    "confounded, binary": Kind("adult", 10_000, "stepped", "odds", 0.3, 0.5, confounding=0.8),
    "counts": Kind("diabetes", 10_000, "linear", "counts", 0.15, 0.15),
    "pure product": Kind("covertype", 10_000, "product", "risk difference", 0.05, 0.08),
    "three-way": Kind("nhanes", 4500, "three-way", "normal", 0.2, 0.5, treated_share=0.3),
    "small trial": Kind("actg175", 500, "linear", "odds", 0.4, 0.4),
}


def ihdp(seed):
    file = real_table(f"truth/ihdp_0{seed % 5 + 1}")
    y, t, truth = file.y_factual, file.treatment, file.mu1 - file.mu0
    return Problem(file.iloc[:, 5:], y.to_numpy(), t.to_numpy(), truth.to_numpy(), False)


def acic(seed):
    file = real_table(f"truth/acic2016_zymu_0{seed % 5 + 1}")
    y, truth = np.where(file.z, file.y1, file.y0), (file.mu1 - file.mu0).to_numpy()
    return Problem(filled(real_table("truth/acic2016_x")), y, file.z.to_numpy(), truth, False)


def twins(seed):
    """The truth is each pair's own difference, so most of every error is its irreducible noise."""
    file = real_table("truth/twins")
    died = 1 * (file.iloc[:, 30:].to_numpy() < 9999)
    t = np.random.default_rng(seed).integers(0, 2, len(file))
    return Problem(file.iloc[:, :30], died[np.arange(len(t)), t], t, died[:, 1] - died[:, 0], True)


PUBLIC = {"IHDP": ihdp, "ACIC 2016": acic, "Twins": twins}
