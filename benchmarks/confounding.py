"""The average effect under confounding: coverage and error, beside grf and DoubleML.

python benchmarks/confounding.py run METHODS RESULTS [--draws 200] [--first 0] [--kinds A,B]
python benchmarks/confounding.py table RESULTS

METHODS are among halfseen, grf and doubleml, separated by commas. Each result is added to the
file RESULTS as it comes, and a run passes over those that are there already. Set RSCRIPT to an
Rscript that has grf.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from confounding_peers import doubleml, grf
from confounding_problems import KINDS, N_PUBLISHED, PUBLISHED, draw_of

PEERS = ("grf", "doubleml")


def halfseen(draw):
    """A refusal has no estimate, and counts as a miss."""
    from halfseen import effects
    from halfseen.errors import InputError

    options = {"X": draw.X, "propensity": "estimate", "estimand": draw.estimand}
    start = time.process_time()
    try:
        found = effects.average_effect(draw.y, draw.treatment, **options)
    except InputError:
        return np.nan, np.nan, np.nan, time.process_time() - start
    return found.estimate, found.low, found.high, time.process_time() - start


METHODS = {method.__name__: method for method in (halfseen, grf, doubleml)}


def results(methods, kinds, seeds, done=()):
    """Seed by seed, so that a run that is cut short has as many draws of each kind."""
    for seed in seeds:
        for kind in kinds:
            for method in methods:
                if (method, kind, seed) in done or (kind in PUBLISHED and seed >= N_PUBLISHED):
                    continue
                draw = draw_of(kind, seed)
                estimate, low, high, seconds = METHODS[method](draw)
                yield {"method": method, "kind": kind, "seed": seed, "seconds": seconds} | {
                    "error": float(estimate - draw.truth),
                    "covers": bool(low <= draw.truth <= high),
                    "width": float(high - low),
                }


def read(path):
    return pd.DataFrame(map(json.loads, path.read_text().splitlines()))


def run(methods, path, seeds, kinds):
    known = read(path) if path.exists() and path.stat().st_size else None
    done = () if known is None else set(zip(known.method, known.kind, known.seed, strict=True))
    with path.open("a") as file:
        for result in results(methods, kinds, seeds, done):
            print(json.dumps(result), file=file, flush=True)


def against(own, peer):
    """The ratio of squared errors on the draws that both ran, with its bootstrap interval."""
    both = own.merge(peer, on="seed").dropna()
    if both.empty:
        return ["", "", "", ""]
    squares = both[["error_x", "error_y"]].to_numpy() ** 2
    again = squares[np.random.default_rng(0).integers(len(both), size=(2000, len(both)))].sum(1)
    low, high = np.quantile(again[:, 0] / again[:, 1], [0.025, 0.975])
    ratio = f"{squares[:, 0].sum() / squares[:, 1].sum():.2f} ({low:.2f} to {high:.2f})"
    seconds = f"{both.seconds_x.sum() / both.seconds_y.sum():.2f}"
    return [len(both), f"{both.covers_y.mean():.0%}", ratio, seconds]


def show(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def table(found):
    own = found[found.method == "halfseen"]
    kinds = [kind for kind in (*KINDS, *PUBLISHED) if kind in set(own.kind)]
    show("Kind", "Draws", "Refused", "Coverage", "Bias", "RMSE", "Width", "CPU seconds")
    show(*["---"] * 8)
    for kind in kinds:
        part = own[own.kind == kind]
        sizes = part.error.mean(), (part.error**2).mean() ** 0.5, part.width.mean()
        counts = len(part), part.error.isna().sum(), f"{part.covers.mean():.1%}"
        show(kind, *counts, *(f"{size:.3f}" for size in sizes), f"{part.seconds.mean():.2f}")
    print(f"\nCoverage over the kinds: {own[own.kind.isin(list(KINDS))].covers.mean():.1%}")
    for name in (name for name in PEERS if name in set(found.method)):
        print()
        show(
            "Kind", "Draws", f"Coverage of {name}", "Squared error, ours over its", "Time, likewise"
        )
        show(*["---"] * 5)
        peer = found[found.method == name]
        for kind in kinds:
            show(kind, *against(own[own.kind == kind], peer[peer.kind == kind]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=["run", "table"])
    parser.add_argument("methods", nargs="?", default="halfseen")
    parser.add_argument("results", type=Path)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--kinds", default=",".join([*KINDS, *PUBLISHED]))
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.action == "table":
        table(read(given.results))
    else:
        seeds = range(given.first, given.first + given.draws)
        run(given.methods.split(","), given.results, seeds, given.kinds.split(","))
