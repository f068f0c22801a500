"""Every public estimator, function, plot and command on awkward inputs, beside the fastest peer.

python benchmarks/sweep.py [--results FILE] [--subjects PATTERN] [--inputs NAME ...]

A second run measures only the cells that the file lacks. docs/benchmarks/sweep.md has the method.
"""

import argparse
import json
import logging
import re
import sys
import tempfile
import time
import warnings
from pathlib import Path

from sweep_cells import measure
from sweep_inputs import INPUTS, LARGER, SMALLER, Input, simulate
from sweep_subjects import SUBJECTS, warm_up
from sweep_tables import cell_text, print_tables

# A peer is stopped once it has lost: at ten times our time, or sooner where that is long.
CLEAR_LOSS, LEAST_LOSS = 10, 1.1
SHORTEST_LIMIT, LONG_LIMIT = 0.2, 0.6
# One that takes this many times our time at the smaller size is not run at the larger.
LOSS_TO_DROP = 3


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=Path, default=Path("sweep.jsonl"))
    parser.add_argument("--subjects", default="", help="a pattern for their names or their table's")
    parser.add_argument("--inputs", nargs="*", choices=INPUTS, default=INPUTS, metavar="NAME")
    parser.add_argument("--cap", type=float, default=30, help="seconds for a cell")
    parser.add_argument("--large-cap", type=float, default=300, help="from 300,000 rows on")
    parser.add_argument("--again", action="store_true", help="measure halfseen's cells anew")
    parser.add_argument("--no-peers", action="store_true")
    return parser.parse_args()


def read_results(path):
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {(record["subject"], record["input"]): record for record in records}


def measure_on(data, prepare, limit, judge):
    # Growth is fair only between two first calls or two repeats, so "short" grows with the rows.
    short = {INPUTS[SMALLER]: 0.15, INPUTS[LARGER]: 1.5}.get(data.form, 0.5)
    rmse = judge and (lambda result: judge(result, data.in_its_library()))
    return measure(lambda: prepare(data.in_its_library()), limit, short, rmse)


def measure_peers(rivals, data, ours, known, judge):
    """Each peer gets no longer than the fastest so far took. Finished results are kept."""
    found = {name: each for name, each in known.items() if "bytes" in each}
    least = LOSS_TO_DROP if data.form == INPUTS[SMALLER] else LEAST_LOSS
    limit = max(min(CLEAR_LOSS * ours, LONG_LIMIT), least * ours)
    for name, prepare in rivals.items():
        if name not in found:
            finished = [each["seconds"] for each in found.values() if "bytes" in each]
            allowed = max(min([limit, *finished]), SHORTEST_LIMIT)
            found[name] = measure_on(data, prepare, allowed, judge)
    return found


def contenders(subject, smaller):
    """The peers worth a run at the larger size, given the record of the smaller."""
    if smaller is None or "bytes" not in smaller["ours"]:
        return subject.peers
    far_behind = LOSS_TO_DROP * smaller["ours"]["seconds"]
    times = {name: each.get("seconds", 0) for name, each in smaller["peers"].items()}
    return {name: peer for name, peer in subject.peers.items() if times.get(name, 0) < far_behind}


def sweep_input(name, subjects, results, arguments):
    with tempfile.TemporaryDirectory() as folder:
        data = simulate(INPUTS[name], Path(folder))
        cap = arguments.large_cap if name in (SMALLER, LARGER) else arguments.cap
        for subject in subjects:
            start = time.perf_counter()
            ours = measure_on(data, subject.ours, cap, subject.judge)
            peers = results.get((subject.name, name), {}).get("peers", {})
            if "seconds" in ours and not arguments.no_peers:
                smaller = results.get((subject.name, SMALLER)) if name == LARGER else None
                rivals = contenders(subject, smaller)
                peers = measure_peers(rivals, data, ours["seconds"], peers, subject.judge)
            record = {"subject": subject.name, "input": name, "ours": ours, "peers": peers}
            record["spent"] = time.perf_counter() - start
            results[subject.name, name] = record
            with arguments.results.open("a") as file:
                print(json.dumps(record), file=file)
            print(f"{name}: {subject.name}: {cell_text(record)}", file=sys.stderr)


def main():
    arguments = read_arguments()
    results = read_results(arguments.results)
    subjects = [s for s in SUBJECTS if re.search(arguments.subjects, f"{s.table} {s.name}")]
    with tempfile.TemporaryDirectory() as folder:
        warm_up(simulate(Input(3000), Path(folder)))
    for name in arguments.inputs:
        chosen = [subject for subject in subjects if name in subject.inputs]
        if due := [s for s in chosen if arguments.again or (s.name, name) not in results]:
            sweep_input(name, due, results, arguments)
    print_tables(subjects, results)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    main()
