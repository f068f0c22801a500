"""One pass over the blocks, as it is sent to wherever they lie, and the order of its sums."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

is_steering: ContextVar[bool] = ContextVar("is_steering", default=False)
"""True in code that may meet blocked arrays; False within a block, and for ordinary arrays."""

Combine = Callable[[Any, Any], Any]
Partial = tuple[int, int, Any]
"""The first of some consecutive blocks, their count, and their combined result."""


class Slot:
    """Stands, among a call's arguments, for what is stored under a key or for one of a list."""

    __slots__ = ("by_block", "key")

    def __init__(self, key: int | None = None, by_block: Any = None) -> None:
        self.key, self.by_block = key, by_block


@dataclass(frozen=True)
class Call:
    """``outputs`` has a key for each of the result's :func:`leaves`, or None to discard it."""

    function: Callable[..., Any]
    arguments: tuple[tuple[Any, ...], dict[str, Any]]
    inputs: list[int]
    outputs: list[int | None]


@dataclass(frozen=True)
class Plan:
    """Make the ``steps``, keep the ``stored`` values, and combine the blocks' ``query``.

    Attributes
    ----------
    stored : for each key to keep, whether later passes will change it in place
    dropped : the keys that are no longer needed
    blocks : those to visit, or None for all
    """

    steps: list[Call]
    query: Call
    combine: Combine
    stored: dict[int, bool]
    dropped: list[int]
    blocks: set[int] | None


def replaced(tree: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """Tuples, lists, dicts and dataclasses with each ``kind`` in them changed; others as is."""
    if isinstance(tree, kind):
        return change(tree)
    if type(tree) in (tuple, list):
        is_names = type(tree) is list and tree and isinstance(tree[0], str)
        parts = tree if is_names else [replaced(part, kind, change) for part in tree]
        return tree if is_names or _are_same(parts, tree) else type(tree)(parts)
    if type(tree) is dict:
        named = {name: replaced(part, kind, change) for name, part in tree.items()}
        return tree if _are_same(named.values(), tree.values()) else named
    if not hasattr(type(tree), "__dataclass_fields__"):
        return tree
    fields = {name: value for name, value in vars(tree).items() if name in tree.__match_args__}
    if (changed := replaced(fields, kind, change)) is fields:
        return tree
    copy = object.__new__(type(tree))  # without cached properties, which were of other rows
    vars(copy).update(changed)
    return copy


def leaves(result: Any) -> list[Any]:
    """The parts of nested tuples and lists, in order."""
    if type(result) in (tuple, list):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


def add(first: Any, second: Any) -> Any:
    """The sum of numbers or arrays, or of tuples or lists of them entry by entry."""
    if type(first) in (tuple, list):
        return type(first)(map(add, first, second))
    return first + second


def merge_siblings(done: list[Partial], new: Iterable[Partial], combine: Combine) -> None:
    """Append later blocks' results, combining them as in one binary tree over all the blocks.

    Any run of blocks can be merged apart from the others, and the total is the same to the bit.
    """
    for first, count, result in new:
        while done and done[-1][:2] == (first - count, count) and first // count % 2:
            first, count, result = first - count, 2 * count, _both(combine, done.pop()[2], result)
        done.append((first, count, result))


def combined(partials: Iterable[Partial], combine: Combine) -> Any:
    """The result of all the blocks; None where none had one."""
    done: list[Partial] = []
    merge_siblings(done, partials, combine)
    result = None
    for _, _, part in done:
        result = _both(combine, result, part)
    return result


def _both(combine: Combine, first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else combine(first, second)


def _are_same(these: Iterable[Any], those: Iterable[Any]) -> bool:
    return all(a is b for a, b in zip(these, those, strict=True))
