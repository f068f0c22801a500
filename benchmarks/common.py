"""Timing and printing shared by the benchmarks."""

import os
import re
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("HALFSEEN_DATA", ROOT.parent / "shared" / "data"))
sys.path.insert(0, str(ROOT / "tests"))  # for the literal versions of the papers' algorithms


def option(name, default):
    """The values given on the command line as ``name=a,b``, of the type of the default's."""
    given = dict(word.split("=", 1) for word in sys.argv[1:] if "=" in word)
    return [type(default[0])(each) for each in given[name].split(",")] if name in given else default


def clock():
    """Seconds of wall time or, given ``clock=cpu``, of this process's CPU time."""
    return time.process_time() if "clock=cpu" in sys.argv else time.perf_counter()


def best_time(function, repeats=3):
    """The shortest of several runs in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result


def peak_bytes(function):
    """The most memory that the call has allocated at one time."""
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def seconds(value):
    return f"{value:.3g} s"


def run_sections(sections):
    """Run the sections named on the command line, or all."""
    for name in [word for word in sys.argv[1:] if "=" not in word] or sections:
        sections[name]()


def real_table(name, **options):
    """A public data set; see docs/architecture.md for the folder."""
    import pandas as pd

    return pd.read_csv(DATA / f"{name}.csv.gz", **options)


def remembered(key, compute):
    """An array that is slow to compute, kept in the folder HALFSEEN_CACHE if that is set."""
    if "HALFSEEN_CACHE" not in os.environ:
        return compute()
    path = Path(os.environ["HALFSEEN_CACHE"], re.sub(r"\W+", "-", key) + ".npy")
    if not path.exists():
        np.save(path, compute())
    return np.load(path)


def geometric_mean(values, axis=None):
    return np.exp(np.mean(np.log(values), axis=axis))
