"""Writing a command's results: all of them or none, and never over an input."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import halfseen
from halfseen.arrays import Array, State
from halfseen.cli.options import Run
from halfseen.errors import InputError, warn
from halfseen.files.writing import Carried, separator_for, write_in_place, write_table
from halfseen.outputs import copy_permissions, existing_file, making_folder, replacing
from halfseen.progress import line_cleared, stage

if TYPE_CHECKING:
    from halfseen.report import Report

REPORT, SUMMARY, MODEL, SCORES = "report.html", "summary.json", "model.halfseen", "scores.csv"
# Not scores.parquet, which may well be the user's own.
EXACT_SCORES = "scores-exact.parquet"
FIT_FILES = (REPORT, SUMMARY, MODEL, SCORES, EXACT_SCORES)


def check_outputs(run: Run, names: Sequence[str] = (), other_inputs: Sequence[Path] = ()) -> None:
    """These files in the folder ``run.out``, or that file, may be written.

    Call it before any work. It is called again as they are put in place, in case another command
    has been quicker.
    """
    if run.out is None:
        return
    if run.out.exists() and run.out.is_dir() != bool(names):
        raise InputError(f"{run.out} is {'not ' * bool(names)}a folder.", "Give another --out.")
    if run.file.is_dir() and run.out.resolve().is_relative_to(run.file.resolve()):
        raise InputError(f"{run.out} is inside the input folder.", "Give another --out.")
    folder = run.out if names else run.out.parent
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise InputError(f"{existing} is not a folder that can be written.", "Give another --out.")
    if names and MODEL not in names and _holds_a_fit(folder):
        raise InputError(
            f"{folder} holds a fitted model, whose report would be replaced.",
            f"Give another --out, such as {folder / 'evaluation'}",
        )
    inputs = [each.stat() for each in (run.file, *other_inputs) if each.exists()]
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


def _holds_a_fit(folder: Path) -> bool:
    try:
        command = json.loads((folder / SUMMARY).read_bytes())["command"]
        return (folder / MODEL).exists() and command.split()[1] in ("uplift", "pu")
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # not a summary of ours
        return False


@contextmanager
def collected_notes() -> Iterator[Callable[[], list[str]]]:
    """Show that the block is at work, and then its warnings, once each as plain notes."""
    with stage("Working"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)

        def notes() -> list[str]:
            return list(
                dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, UserWarning))
            )

        yield notes
    for note in notes():
        say(f"Note: {note}", sys.stderr)


def publish(run: Run, report: Report, summary: State, notes: list[str], **files: Any) -> None:
    """Write the report, the summary, and any ``model`` and ``scores``; then say the answer."""
    if run.out is not None:
        names = FIT_FILES if files else (REPORT, SUMMARY)
        check = partial(check_outputs, run, names)
        with making_folder(run.out), replacing(run.out, names, check) as staging:
            if files:
                notes = [*notes, *_write_scores(staging, run.out, files["scores"])]
                files["model"].notes_ |= {"missing": run.form.missing, "codes": run.form.codes}
                files["model"].save(staging / MODEL)
            facts = summary | {
                "notes": notes,
                "command": shlex.join(["halfseen", *run.words]),
                "version": halfseen.__version__,
                "seed": run.seed,
            }
            text = json.dumps(facts, indent=2, ensure_ascii=False, allow_nan=False)
            (staging / SUMMARY).write_text(text + "\n", encoding="utf-8")
            (staging / REPORT).write_text(replace(report, notes=notes).html(facts), "utf-8")
    for answer in filter(None, [*report.answers, report.decision]):
        say(answer + "\n")
    if run.out is not None:
        say(f"The report is {run.out / REPORT}")


def _write_scores(staging: Path, out: Path, scores: Mapping[str, Array]) -> list[str]:
    """As CSV and, where that alters a cell, as Parquet: only a new fit could give them again."""
    if not (note := write_in_place(staging / SCORES, scores)):
        return []
    write_in_place(staging / EXACT_SCORES, scores)
    copy_permissions(out / SCORES, staging / EXACT_SCORES)
    note += f" {EXACT_SCORES}, beside {SCORES}, is an exact copy in Parquet."
    warn(note)
    return [note]


def write_rows(run: Run, columns: Mapping[str, Array], carried: Carried | None = None) -> None:
    """Write the one file ``run.out``, unless another command has been quicker."""
    assert run.out is not None
    write_table(run.out, columns, carried, partial(check_outputs, run))


def say(text: str, stream: Any = None) -> None:
    """Print a paragraph, wrapped on a terminal, with no control characters from users' text."""
    stream = stream or sys.stdout
    plain = "".join(c if c.isprintable() else " " for c in text.rstrip("\n"))
    if stream.isatty():
        width = min(100, shutil.get_terminal_size().columns)
        plain = textwrap.fill(plain, width, break_long_words=False, break_on_hyphens=False)
    with line_cleared():
        print(plain + "\n" * text.endswith("\n"), file=stream)
