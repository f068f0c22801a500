"""Writing a command's results: all of them or none, and never over an input."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import halfseen
from halfseen.arrays import State
from halfseen.cli.options import Run
from halfseen.errors import InputError
from halfseen.files.writing import write_csv
from halfseen.outputs import atomic_path
from halfseen.progress import line_cleared, stage

if TYPE_CHECKING:
    from halfseen.report import Report

REPORT, SUMMARY, MODEL, SCORES = "report.html", "summary.json", "model.halfseen", "scores.csv"
FIT_FILES = (REPORT, SUMMARY, MODEL, SCORES)


def check_outputs(run: Run, names: Sequence[str] = (), other_inputs: Sequence[Path] = ()) -> None:
    """Before any work: these files in the folder ``run.out``, or that file, may be written."""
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
    for path in [run.out / name for name in names] or [run.out]:
        if not path.exists():
            continue
        if any(each.exists() and path.samefile(each) for each in (run.file, *other_inputs)):
            raise InputError(f"{path} is an input, and would be replaced.", "Give another --out.")
        if not (run.overwrite and path.is_file()):
            raise InputError(
                f"{path} exists.", "Give another --out, or --overwrite to replace a file."
            )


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
        command = shlex.join(["halfseen", *run.words])
        facts = {
            "notes": notes,
            "command": command,
            "version": halfseen.__version__,
            "seed": run.seed,
        }
        texts = {
            REPORT: replace(report, notes=notes).html(summary | facts),
            SUMMARY: json.dumps(summary | facts, indent=2, ensure_ascii=False, allow_nan=False)
            + "\n",
        }
        run.out.mkdir(parents=True, exist_ok=True)
        with ExitStack() as pending:
            for name, text in texts.items():
                pending.enter_context(atomic_path(run.out / name)).write_text(
                    text, encoding="utf-8"
                )
            if files:
                write_csv(pending.enter_context(atomic_path(run.out / SCORES)), files["scores"])
                files["model"].notes_ |= {"missing": run.form.missing, "codes": run.form.codes}
                files["model"].save(pending.enter_context(atomic_path(run.out / MODEL)))
    for answer in filter(None, [*report.answers, report.decision]):
        say(answer + "\n")
    if run.out is not None:
        say(f"The report is {run.out / REPORT}")


def say(text: str, stream: Any = None) -> None:
    """Print a paragraph, wrapped on a terminal, with no control characters from users' text."""
    stream = stream or sys.stdout
    plain = "".join(c if c.isprintable() else " " for c in text.rstrip("\n"))
    if stream.isatty():
        width = min(100, shutil.get_terminal_size().columns)
        plain = textwrap.fill(plain, width, break_long_words=False, break_on_hyphens=False)
    with line_cleared():
        print(plain + "\n" * text.endswith("\n"), file=stream)
