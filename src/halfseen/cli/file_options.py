"""The options that say how a file is written, which every command that reads one takes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

from halfseen._data.files.form import FileForm
from halfseen.cli.options import Trial, TrialOptions

_HELP = {
    "sheet": ("NAME", "A workbook's sheet."),
    "header_row": ("N", "The row with the columns' names."),
    "encoding": ("NAME", "Unless UTF-8: cp1252, utf-16 and so on."),
    "decimal": ("MARK", "point or comma."),
    "dates": ("ORDER", "dmy, mdy or ymd."),
    "missing": ("A,COL=B", "More ways that the file writes no value."),
    "codes": ("A,B", "Columns to read by codes, not value labels."),
}


def _option(name: str, kind: Any) -> Any:
    (metavar, description), least = _HELP[name], 1 if name == "header_row" else None
    flag = f"--{name.replace('_', '-')}"
    kind = list[str] | None if metavar.startswith("A,") else kind
    return Annotated[
        kind, Option(flag, metavar=metavar, help=description, show_default=False, min=least)
    ]


def _trial_options() -> list[inspect.Parameter]:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return [
        inspect.Parameter(name, kind, default=getattr(TrialOptions, name), annotation=annotation)
        for name, annotation in inspect.get_annotations(TrialOptions, eval_str=True).items()
    ]


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add FileForm's fields, and spell out any Trial. The command finds them in its context."""
    own, parameters = inspect.signature(command, eval_str=True).parameters, []
    for each in own.values():
        parameters += _trial_options() if each.annotation == Trial else [each]
    fields = inspect.get_annotations(FileForm, eval_str=True)

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        command(**{name: given.get(name) for name in own})

    parameters += [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=_option(name, kind)
        )
        for name, kind in fields.items()
    ]
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering
