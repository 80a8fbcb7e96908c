"""Records of arrays: tuples, named tuples and dicts, nested at will. None holds nothing."""

from collections.abc import Callable, Iterable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, tuple | dict):
        return [
            leaf
            for part in (tree.values() if isinstance(tree, dict) else tree)
            for leaf in leaves(part)
        ]
    return [] if tree is None else [tree]


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """The record of `function(leaf, *other leaves)`, for records of one structure."""
    if isinstance(tree, dict):
        return {k: tree_map(function, part, *(o[k] for o in others)) for k, part in tree.items()}
    if isinstance(tree, tuple):
        parts = [tree_map(function, *group) for group in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    return None if tree is None else function(tree, *others)


def refill(tree: Any, values: Iterable[Any]) -> Any:
    """A record like `tree`, with other leaves."""
    remaining = iter(values)
    return tree_map(lambda _: next(remaining), tree)


def leaves_like(tree: Any, other: Any) -> list[Any]:
    """The leaves of `other`, which must have the structure of `tree`, in that one's order."""
    found: list[Any] = []
    tree_map(lambda _, leaf: found.append(leaf), tree, other)
    return found
