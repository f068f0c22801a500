"""Writing a job's results: all of them or none, and never over an input."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from halfseen._base.arrays import Array
from halfseen._base.outputs import copy_permissions, existing_file, making_folder, replacing
from halfseen._data.files.writing import separator_for, write_in_place, write_table
from halfseen.analysis.choices import Run
from halfseen.errors import InputError

if TYPE_CHECKING:
    from halfseen.analysis.results import Analysis

REPORT, SUMMARY, MODEL, SCORES = "report.html", "summary.json", "model.halfseen", "scores.csv"
# Not scores.parquet, which may well be the user's own.
EXACT_SCORES = "scores-exact.parquet"
FIT_FILES = (REPORT, SUMMARY, MODEL, SCORES, EXACT_SCORES)
EVALUATION_FILES = (REPORT, SUMMARY)


def check_outputs(run: Run, names: Sequence[str] = (), other_inputs: Sequence[Any] = ()) -> None:
    """These files in the folder ``run.out``, or that file, may be written.

    Call it before any work. It is called again as they are put in place, in case another command
    has been quicker.
    """
    if run.out is None:
        return
    if run.out.exists() and run.out.is_dir() != bool(names):
        raise InputError(f"{run.out} is {'not ' * bool(names)}a folder.", "Give another --out.")
    sources = [each for each in (run.table, *other_inputs) if isinstance(each, Path)]
    if any(each.is_dir() and run.out.resolve().is_relative_to(each.resolve()) for each in sources):
        raise InputError(f"{run.out} is inside the input folder.", "Give another --out.")
    folder = run.out if names else run.out.parent
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"{existing} is not a folder that can be written.", "Give another --out.")
    inputs = [each.stat() for each in sources if each.exists()]
    for path in [run.out / name for name in names] or [run.out]:
        earlier = existing_file(path)
        if earlier and any(os.path.samestat(earlier, each) for each in inputs):
            raise InputError(f"{path} is an input, and would be replaced.", "Give another --out.")
        if not names:
            separator_for(path)
        if os.path.lexists(path) and not run.overwrite:
            raise InputError(
                f"{path} exists.", "Give another --out, or --overwrite to replace a file."
            )


def save_results(run: Run, result: Analysis) -> list[str]:
    """Write the report, the summary, and any model and scores. Returns notes on the writing."""
    assert run.out is not None
    names, notes = FIT_FILES if result.model else EVALUATION_FILES, []
    with (
        making_folder(run.out),
        replacing(run.out, names, partial(check_outputs, run, names)) as new,
    ):
        if result.scores is not None:
            notes = _write_scores(new, run.out, result.scores.table)
            result.model.save(new / MODEL)
        result = replace(result, notes=list(dict.fromkeys([*result.notes, *notes])))
        text = json.dumps(result.summary(), indent=2, ensure_ascii=False, allow_nan=False)
        (new / SUMMARY).write_text(text + "\n", encoding="utf-8")
        (new / REPORT).write_text(result.to_html(), encoding="utf-8")
    return notes


def _write_scores(staging: Path, out: Path, scores: Mapping[str, Array]) -> list[str]:
    """As CSV and, where that alters a cell, as Parquet: only a new fit could give them again."""
    if not (note := write_in_place(staging / SCORES, scores)):
        return []
    write_in_place(staging / EXACT_SCORES, scores)
    copy_permissions(out / SCORES, staging / EXACT_SCORES)
    note += f" {EXACT_SCORES}, beside {SCORES}, is an exact copy in Parquet."
    return [note]


def write_rows(run: Run, columns: Mapping[str, Array]) -> None:
    """Write the one file ``run.out``, unless another command has been quicker."""
    assert run.out is not None
    write_table(run.out, columns, check=partial(check_outputs, run))
