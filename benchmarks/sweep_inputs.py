"""The sweep's inputs: one simulated population, in awkward sizes and forms."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit


@dataclass(frozen=True)
class Input:
    rows: int = 30_000
    columns: int = 10
    arms: int = 2
    missing: float = 0.0
    levels: int = 0
    """Of each of two further columns, of text."""
    library: str = "numpy"
    predicts: bool = False
    """Whether the job is to predict one row, after a fit that is not timed."""


SMALLER, LARGER = "300,000", "3,000,000"
INPUTS = {
    "300": Input(300),
    "30,000": Input(),
    "wide": Input(1000, columns=2000),
    "levels": Input(60_000, levels=50_000, library="pandas"),
    "missing": Input(columns=30, missing=0.9),
    "arms": Input(arms=10),
    "pandas": Input(levels=8, library="pandas"),
    "Polars": Input(levels=8, library="polars"),
    "one row": Input(3000, predicts=True),
    "one row, pandas": Input(3000, levels=8, library="pandas", predicts=True),
    SMALLER: Input(300_000),
    LARGER: Input(3_000_000),
}


@dataclass(frozen=True)
class Data:
    """A trial, a labelling and a time to an event, all on the same features."""

    form: Input
    folder: Path
    """For the files that several cells share."""
    X: Any
    t: Any
    y: Any
    recorded: Any
    effects: Any
    time: Any
    event: Any
    s: Any
    positive: Any
    probability: Any
    propensity: Any

    @property
    def score(self):
        return self.effects[:, 0] if self.form.arms == 2 else self.effects

    def head(self, count):
        columns = {k: v[:count] for k, v in vars(self).items() if k not in ("form", "folder")}
        return replace(self, **columns)

    def in_its_library(self):
        """Polars starts threads, which a fork would lose, so each cell converts for itself."""
        if self.form.library == "numpy":
            return self
        series, X = pd.Series, self.X
        if self.form.library == "polars":
            import polars

            series, X = polars.Series, polars.from_pandas(X)
        vectors = ("t", "y", "recorded", "time", "event", "s", "probability", "propensity")
        return replace(self, X=X, **{name: series(getattr(self, name)) for name in vectors})

    def file(self):
        path = self.folder / "data.csv"
        if not path.exists():
            import polars

            columns = dict(named(self.X).items()) | {"score": self.effects[:, 0]}
            columns |= {name: getattr(self, name) for name in ("t", "y", "s", "propensity")}
            table = polars.from_pandas(pd.DataFrame(columns))
            table.write_csv(path.with_suffix(".part"), float_precision=5)
            path.with_suffix(".part").rename(path)
        return path


def named(X):
    return pd.DataFrame(X).add_prefix("x") if isinstance(X, np.ndarray) else X


def simulate(form, folder):
    """The first column has four values and sets the labelling. The next four carry the signal."""
    random, n = np.random.default_rng(9), form.rows

    def drawn(chance):
        return (random.random(n) < chance).astype(int)

    X = random.standard_normal((n, form.columns))
    X[:, 0] = random.integers(0, 4, n)
    a, b, c, d = X[:, 1:5].T
    base = 0.8 * a - 0.5 * np.abs(b) + 0.3 * c * d - 0.4
    lift, doses = 0.2 + 0.5 * np.tanh(b) + 0.4 * (c > 0.5), np.linspace(0, 1, form.arms)
    t = random.integers(0, form.arms, n)
    effects = expit(base[:, None] + lift[:, None] * doses[1:]) - expit(base)[:, None]
    y = drawn(expit(margin := base + lift * doses[t]))
    death, loss = random.exponential(np.exp(margin / 2)), random.exponential(3, n)
    probability, propensity = expit(2.5 * base + d), expit(0.5 * X[:, 0] - 0.8)
    positive = drawn(probability)
    if form.missing:
        X[:, 1:][random.random((n, form.columns - 1)) < form.missing] = np.nan
    if form.levels:
        names = np.array([f"place {level:x}" for level in range(form.levels)], object)
        text = {name: names[random.permutation(n) % form.levels] for name in ("home", "work")}
        X = named(X).assign(**text)
    trial = t, y, y * drawn(0.6 + 0.2 * (t > 0)), effects
    survival = np.minimum(death, loss), (death < loss).astype(int)
    labels = positive * drawn(propensity), positive, probability, propensity
    return Data(form, folder, X, *trial, *survival, *labels)
