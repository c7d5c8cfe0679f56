"""Nested tuples, lists, dicts and dataclasses, as a list of leaves and a hashable structure."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from plait._core import jit as extension

Tree: TypeAlias = Any
Structure: TypeAlias = tuple[Any, tuple[Any, ...] | None, tuple["Structure", ...]] | None
"""A container's type, its keys if it has any, and its children. A leaf is None."""


def flatten(tree: Tree) -> tuple[Structure, list[Any]]:
    return extension.flatten(tree)


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Tree:
    if structure is None:
        return next(leaves)
    kind, keys, parts = structure
    children = [unflatten(part, leaves) for part in parts]
    if keys is None:
        return kind(children) if kind is tuple or kind is list else kind._make(children)
    items = zip(keys, children, strict=True)
    if issubclass(kind, dict):
        mapping = kind()
        mapping.update(dict(items))
        return mapping
    # Not through __init__, which may check or convert the fields.
    instance = object.__new__(kind)
    for name, child in items:
        object.__setattr__(instance, name, child)
    return instance
