"""Completes public docstrings with the parameters and attributes that many of them share."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar, is_typeddict

Public = TypeVar("Public")
Entries = dict[str, str]
"""Each description, by the line that heads it: "a", "a, b" or "a : type"."""

_ORDER = ("", "Parameters", "Returns", "Yields", "Attributes", "Raises", "Notes", "References")


def sections_of(docstring: str) -> dict[str, str]:
    """A NumPy-style docstring's sections by title. What comes before them has none."""
    lead, *rest = re.split(r"\n\n(\w+)\n-+\n", inspect.cleandoc(docstring))
    return {"": lead, **dict(zip(rest[::2], rest[1::2], strict=True))}


def entries_of(section: str) -> Entries:
    return dict(re.findall(r"^(\S.*)((?:\n(?: .*)?$)*)", section.strip(), re.MULTILINE))


def names_in(heading: str) -> list[str]:
    return [name.lstrip("*") for name in heading.partition(" : ")[0].split(", ")]


def documented(shared: Entries | None = None) -> Callable[[Public], Public]:
    """Describe from ``shared`` the parameters that the docstring leaves out.

    A class also gets the attributes that its bases describe.
    """
    by_name = {names_in(heading)[0]: heading + text for heading, text in (shared or {}).items()}

    def complete(public: Public) -> Public:
        if public.__doc__ is None:  # python -OO
            return public
        sections = sections_of(public.__doc__)
        if shared:
            known = by_name | _by_name(sections.get("Parameters", ""))
            found = (known[name] for name in _parameters(public) if name in known)
            sections["Parameters"] = "\n".join(dict.fromkeys(found))
        attributes = _by_name(sections.get("Attributes", ""))
        for base in getattr(public, "__mro__", ())[1:]:
            if base.__module__.startswith("halfseen."):
                inherited = _by_name(sections_of(base.__doc__ or "").get("Attributes", ""))
                attributes |= {
                    name: inherited[name] for name in inherited if name not in attributes
                }
        sections["Attributes"] = "\n".join(dict.fromkeys(attributes.values()))
        public.__doc__ = "\n\n".join(
            f"{title}\n{'-' * len(title)}\n{sections[title]}".lstrip("\n")
            for title in dict.fromkeys([*_ORDER, *sections])
            if sections.get(title)
        )
        return public

    return complete


def _by_name(section: str) -> dict[str, str]:
    entries = entries_of(section).items()
    return {name: heading + text for heading, text in entries for name in names_in(heading)}


def _parameters(public: Any) -> list[str]:
    if is_typeddict(public):
        return list(public.__annotations__)
    return list(inspect.signature(public).parameters)
