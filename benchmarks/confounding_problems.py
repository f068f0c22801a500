"""Observational studies whose average effect is known, for confounding.py."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

DATA = Path(os.environ.get("HALFSEEN_DATA", Path(__file__).parents[2] / "shared" / "data"))
N_ROWS = 2000
NEIGHBOURS = 10


class Draw(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    treatment: np.ndarray
    truth: float
    estimand: str = "ate"


def normal(r, n, width=10):
    return r.normal(size=(n, width))


def assigned(r, X, logit, baseline, effect=0.5, truth=0.5):
    """The noise has a spread of 1. ``truth`` is the mean of ``effect`` in the population."""
    t = (r.random(len(X)) < expit(logit)) * 1
    y = baseline + t * effect + r.normal(size=len(X))
    return Draw(pd.DataFrame(X).rename(columns="x{}".format), y, t, truth)


def linear(r, n):
    x = normal(r, n)
    logit = 0.6 * x[:, 0] - 0.5 * x[:, 1] + 0.3 * x[:, 2]
    return assigned(r, x, logit, x[:, 0] - 0.5 * x[:, 1] + 0.5 * x[:, 3], 0.5 + 0.3 * x[:, 0])


def curved(r, n):
    x = normal(r, n)
    bowl, wave = np.minimum(x[:, 0] ** 2, 4) - 1, np.sin(2 * x[:, 1])
    return assigned(r, x, 0.6 * bowl + 0.5 * wave, 0.8 * bowl + 0.6 * wave + 0.3 * x[:, 2])


def stepped(r, n):
    x = normal(r, n)
    high, middle = x[:, 0] > 0.7, np.abs(x[:, 1]) < 0.5
    effect = 0.25 + 0.5 * (x[:, 2] > 0)
    return assigned(r, x, 1.5 * high + middle - 0.9, 1.5 * high + middle, effect)


def interacting(r, n):
    x = normal(r, n)
    product, both = x[:, 0] * x[:, 1], (x[:, 2] > 0) & (x[:, 3] > 0)
    return assigned(r, x, 0.7 * product + 0.8 * both - 0.2, product + both + 0.3 * x[:, 4])


def skewed(r, n):
    x = normal(r, n)
    logit = 0.8 * x[:, 0] + 0.3 * x[:, 1] - 0.4
    x[:, :3] = np.exp(x[:, :3])
    return assigned(r, x, logit, np.log(x[:, 0]) + 0.15 * x[:, 0] + 0.5 * np.sqrt(x[:, 1]))


def by_category(r, n):
    """Forty sites of unequal size, each with its own habit of treating and its own outcome."""
    x, size = normal(r, n, 9), 1 / np.arange(5, 45)
    site, habit = r.choice(40, n, p=size / size.sum()), r.normal(size=40)
    level = 0.7 * habit + 0.5 * r.normal(size=40)
    draw = assigned(r, x, 0.7 * habit[site] + 0.3 * x[:, 0], level[site] + 0.5 * x[:, 0])
    return draw._replace(X=draw.X.assign(site=[f"site {each}" for each in site]))


def dense(r, n):
    """Fifty features, each a slight confounder."""
    x = normal(r, n, 50)
    shared, own = r.normal(size=(2, 50)) / np.sqrt(50)
    return assigned(r, x, 0.8 * x @ shared, x @ (shared + 0.5 * own))


def kang_schafer(r, n):
    """Kang and Schafer's (2007) design, with its distorted features, and an effect of 10."""
    z = normal(r, n, 4)
    a, b, c, d = z.T
    x = np.column_stack(
        [np.exp(a / 2), b / (1 + np.exp(a)) + 10, (a * c / 25 + 0.6) ** 3, (b + d + 20) ** 2]
    )
    return assigned(r, x, z @ [-1, 0.5, -0.25, -0.1], 210 + z @ [27.4, 13.7, 13.7, 13.7], 10, 10)


def binary_risk(r, n):
    """A fifth are treated, and an extreme first feature brings both treatment and the event."""
    x = normal(r, n)
    extreme = np.minimum(x[:, 0] ** 2, 4)
    draw = assigned(r, x, -2 + 0.5 * extreme + 0.4 * x[:, 1], 0)
    y = (r.random(n) < expit(-2 + 0.6 * extreme + 0.5 * x[:, 1])) * 1
    return draw._replace(y=y, truth=0.0)


@cache
def classified(name, label):
    """A table's features, its classes, and the classes of each row's nearest other rows."""
    from sklearn.neighbors import NearestNeighbors

    table = pd.read_csv(DATA / "classification" / f"{name}.csv.gz")
    classes = pd.factorize(table.pop(label), sort=True)[0]
    x = table.loc[:, table.std() > 0].to_numpy(float)
    near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(x / x.std(axis=0)).kneighbors()[1]
    return x, classes, classes[near]


def hidden_classes(r, n, name, label):
    """The outcome follows the class, and treatment the class as the features show it."""
    x, classes, near = classified(name, label)
    level = r.permutation(np.linspace(-1, 1, classes.max() + 1))
    rows = r.permutation(len(x))[:n]
    return assigned(r, x[rows], level[near[rows]].mean(axis=1), level[classes[rows]])


def image_classes(r, n):
    return hidden_classes(r, n, "image_segmentation", "CLASS")


def land_classes(r, n):
    return hidden_classes(r, n, "satimage", "class")


SIMULATED = [linear, curved, stepped, interacting, skewed, by_category, dense, kang_schafer]
SIMULATED += [binary_risk]
KINDS = {kind.__name__: kind for kind in (*SIMULATED, image_classes, land_classes)}


def acic(number, estimand="ate"):
    X = pd.read_csv(DATA / "truth" / "acic2016_x.csv.gz")
    d = pd.read_csv(DATA / "truth" / f"acic2016_zymu_{number + 1:02}.csv.gz")
    truth = (d.mu1 - d.mu0)[(d.z == 1) | (estimand == "ate")].mean()
    return Draw(X, np.where(d.z, d.y1, d.y0), d.z.to_numpy(), truth, estimand)


def acic_treated(number):
    """The competition's own estimand: in some settings, part of the people are never treated."""
    return acic(number, "att")


def ihdp(number):
    d = pd.read_csv(DATA / "truth" / f"ihdp_{number + 1:02}.csv.gz")
    X = d.drop(columns=["treatment", "y_factual", "y_cfactual", "mu0", "mu1"])
    return Draw(X, d.y_factual.to_numpy(), d.treatment.to_numpy(int), (d.mu1 - d.mu0).mean())


PUBLISHED = {"acic": acic, "acic_treated": acic_treated, "ihdp": ihdp}
N_PUBLISHED = 5


def draw_of(kind, seed, n=N_ROWS):
    if kind in PUBLISHED:
        return PUBLISHED[kind](seed)
    return KINDS[kind](np.random.default_rng([seed, list(KINDS).index(kind)]), n)
