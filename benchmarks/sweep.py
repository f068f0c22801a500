"""Every public estimator, function, plot and command on awkward inputs, beside the fastest peer.

python benchmarks/sweep.py [--results FILE] [--subjects PATTERN] [--inputs NAME ...]

A second run measures only the cells that the file lacks. docs/benchmarks-sweep.md has the method.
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
from sweep_inputs import INPUTS, LARGER, Input, simulate
from sweep_subjects import SUBJECTS, warm_up
from sweep_tables import cell_text, fastest_peer, print_tables

# A peer is stopped once it has clearly lost: at ten times our time, or sooner where that is long.
CLEAR_LOSS, LEAST_LOSS = 10, 1.1
SHORTEST_LIMIT, LONG_LIMIT = 0.3, 1.0


def read_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--results", type=Path, default=Path("sweep.jsonl"))
    parser.add_argument("--subjects", default="", help="a pattern for their names or their table's")
    parser.add_argument("--inputs", nargs="*", choices=INPUTS, default=INPUTS, metavar="NAME")
    parser.add_argument("--cap", type=float, default=15, help="seconds; four times so at 3,000,000")
    parser.add_argument("--again", action="store_true", help="measure halfseen's cells anew")
    parser.add_argument("--no-peers", action="store_true")
    return parser.parse_args()


def read_results(path):
    records = map(json.loads, path.read_text().splitlines() if path.exists() else [])
    return {(record["subject"], record["input"]): record for record in records}


def measure_on(data, prepare, limit):
    # Growth is fair only between two first calls or two repeats, so "short" grows with the rows.
    short = 1.5 if data.form == INPUTS[LARGER] else 0.15
    return measure(lambda: prepare(data.in_its_library()), limit, short)


def measure_peers(rivals, data, ours, known):
    """Each peer gets no longer than the fastest so far took. Finished results are kept."""
    found = {name: each for name, each in known.items() if "stopped" not in each}
    limit = max(SHORTEST_LIMIT, min(CLEAR_LOSS * ours, LONG_LIMIT), LEAST_LOSS * ours)
    for name, prepare in rivals.items():
        if name not in found:
            best = min(
                (each["seconds"] for each in found.values() if "bytes" in each), default=limit
            )
            allowed = min(limit, max(best, SHORTEST_LIMIT))
            found[name] = measure_on(data, prepare, allowed)
    return found


def sweep_input(name, subjects, results, arguments):
    with tempfile.TemporaryDirectory() as folder:
        data = simulate(INPUTS[name], Path(folder))
        cap = arguments.cap * (4 if name == LARGER else 1)
        for subject in subjects:
            start = time.perf_counter()
            ours = measure_on(data, subject.ours, cap)
            peers = results.get((subject.name, name), {}).get("peers", {})
            if "seconds" in ours and not arguments.no_peers:
                peers = measure_peers(subject.peers, data, ours["seconds"], peers)
            record = {"subject": subject.name, "input": name, "ours": ours, "peers": peers}
            record["spent"] = time.perf_counter() - start
            results[subject.name, name] = record
            with arguments.results.open("a") as file:
                print(json.dumps(record), file=file)
            peer = (fastest_peer(record) or [""])[0]
            print(f"{name}: {subject.name}: {cell_text(record)} {peer}", file=sys.stderr)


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
