"""Checks stored JSON against the shape that it was written in, before any of it is used.

int, str, None   that type; an int is a count, and a float any number
r"..."           text that matches
(a, b)           either
[a]              a list of them
{"key": a}       an object with that key, which may be absent if it ends in `?`
{...: a}         an object of them
"""

import re
from typing import Any


def require_shape(value: Any, shape: Any, name: str = "it") -> None:
    """Raises a ValueError, for the reader to name the file."""
    if isinstance(shape, tuple):
        shape = next((one for one in shape if _is_of(value, one)), shape[0])
    if not _is_of(value, shape):
        raise ValueError(f"{name} cannot be {value!r:.40}")
    if isinstance(shape, list):
        for item in value:
            require_shape(item, shape[0], f"an item of {name}")
    for key, own in shape.items() if isinstance(shape, dict) else ():
        for one in value if key is ... else [key.removesuffix("?")]:
            if one in value:
                require_shape(value[one], own, repr(one))
            elif one == key:
                raise ValueError(f"{name} has no {key!r}")


def _is_of(value: Any, shape: Any) -> bool:
    if shape is int:
        return type(value) is int and 0 <= value < 2**63
    if shape is float:
        return type(value) in (int, float)
    if isinstance(shape, str):
        return isinstance(value, str) and bool(re.fullmatch(shape, value))
    return type(value) is (shape if isinstance(shape, type) else type(shape))
