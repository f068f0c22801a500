"""The options that say how a file is written, which every command that reads one takes."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option


def _option(name: str, metavar: str, description: str, **limits: Any) -> Any:
    return Option(name, metavar=metavar, help=description, show_default=False, **limits)


@dataclass(frozen=True)
class FileForm:
    """What the file itself cannot settle. Each is asked for where it is needed."""

    sheet: Annotated[str | None, _option("--sheet", "NAME", "A workbook's sheet.")] = None
    header_row: Annotated[
        int | None, _option("--header-row", "N", "The row with the columns' names.", min=1)
    ] = None
    encoding: Annotated[
        str | None, _option("--encoding", "NAME", "Unless UTF-8: cp1252, utf-16 and so on.")
    ] = None
    decimal: Annotated[str | None, _option("--decimal", "MARK", "point or comma.")] = None
    dates: Annotated[str | None, _option("--dates", "ORDER", "dmy, mdy or ymd.")] = None
    missing: Annotated[
        str | None, _option("--missing", "A,COL=B", "More ways that the file writes no value.")
    ] = None
    codes: Annotated[
        str | None, _option("--codes", "A,B", "Columns to read by codes, not value labels.")
    ] = None


def with_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show the command's ``form`` parameter to Typer as one option for each field."""
    own = inspect.signature(command, eval_str=True).parameters
    fields = inspect.get_annotations(FileForm, eval_str=True)

    @functools.wraps(command)
    def gathering(**given: Any) -> None:
        form = FileForm(**{name: given.pop(name) for name in fields})
        command(form=form, **given)

    parameters = [each for each in own.values() if each.name != "form"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in fields.items()
    ]
    gathering.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    gathering.__annotations__ = {each.name: each.annotation for each in parameters}
    return gathering
