"""Timing and printing shared by the benchmarks."""

import sys
import time
import tracemalloc
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))  # for the literal versions of the papers' algorithms


def best_time(function, repeats=3):
    """The shortest of several runs in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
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
    for name in sys.argv[1:] or sections:
        sections[name]()
