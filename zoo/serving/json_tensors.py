"""TensorFlow Serving's JSON, in row form (`instances`) and column form (`inputs`)."""

import base64
import binascii
import json
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.settings import Json
from zoo.data.feature import ListSyntax
from zoo.data.list_cells import split_texts
from zoo.data.plain_text import NUMBER


def parse_body(body: bytes) -> Json:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise InputError(f"the body is not JSON ({error})") from None
    if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
        raise InputError("the body must be an object with either `instances` or `inputs`")
    return request


def read_inputs(
    request: Mapping[str, Any],
    specs: Mapping[str, tf.TensorSpec],
    syntaxes: Mapping[str, ListSyntax],
    require_size: Callable[[str, int], None],
    used: Callable[[Collection[str]], list[str]],
) -> dict[str, np.ndarray]:
    """`used` checks the names of the inputs, and gives those that are to be read."""

    def named(value: Any) -> Json:
        """A signature with one input needs no name for it."""
        if len(specs) == 1 and (not isinstance(value, dict) or "b64" in value):
            return dict.fromkeys(specs, value)
        if not isinstance(value, dict):
            raise InputError(f"expected an object with the inputs {', '.join(sorted(specs))}")
        return value

    if "inputs" in request:
        columns = named(request["inputs"])
        columns = {name: columns[name] for name in used(columns)}
    elif isinstance(request["instances"], list) and request["instances"]:
        rows = [named(instance) for instance in request["instances"]]
        given = rows[0].keys()
        if any(row.keys() != given for row in rows):  # What one of them lacks must be optional.
            everywhere, anywhere = set(given).intersection(*rows), set().union(*rows)
            used(everywhere | (anywhere - specs.keys()))
            names = [name for name in specs if name in anywhere]
        else:
            names = used(given)
        columns = {name: [row.get(name) for row in rows] for name in names}
    else:
        raise InputError("`instances` must be a list that is not empty")
    for name in columns.keys() & syntaxes.keys():
        columns[name] = _as_lists(columns[name], syntaxes[name], specs[name].dtype == tf.string)
    return {name: _array(name, one, specs[name], require_size) for name, one in columns.items()}


def _as_lists(rows: Any, syntax: ListSyntax, holds_ids: bool) -> Any:
    """In the place of a list may stand its text or its one item, as in a cell of a table."""
    if not isinstance(rows, list) or all(isinstance(row, list) for row in rows):
        return rows
    pieces = iter(
        split_texts([row.encode(errors="replace") for row in rows if isinstance(row, str)], syntax)
    )

    def items(row: Any) -> Any:
        if not isinstance(row, str):
            return row if row is None or isinstance(row, list) else [row]
        found = [item.decode() for item in next(pieces)]
        return found if holds_ids else [float(x) if re.fullmatch(NUMBER, x) else x for x in found]

    return list(map(items, rows))


def _array(
    name: str, value: Any, spec: tf.TensorSpec, require_size: Callable[[str, int], None]
) -> np.ndarray:
    """Lists of unequal length are filled up with missing values, and null is one too."""
    rank, dtype = spec.shape.rank, spec.dtype.as_numpy_dtype
    convert = _text if spec.dtype == tf.string else _float if spec.dtype.is_floating else _integer
    convert = _switch if (name, convert) == ("keep_seen", _integer) else convert
    try:
        if rank == 0:
            return np.array(convert(value), dtype)
        if not isinstance(value, list):
            raise InputError("expected a list, with an entry for each row")
        if rank == 1:
            return np.array([convert(one) for one in value], dtype)
        rows: list[Any] = [[] if row is None else row for row in value]
        if not all(isinstance(row, list) for row in rows):
            raise InputError("expected a list for each row")
        width = spec.shape[1] or max(map(len, rows), default=0)
        if spec.shape[1] and any(len(row) not in (0, width) for row in rows):
            raise InputError(f"each row must have {width} numbers")
        require_size(name, len(rows) * width)
        array = np.full([len(rows), width], convert(None), dtype)
        for at, row in enumerate(rows):
            array[at, : len(row)] = [convert(one) for one in row]
        return array
    except (InputError, UnicodeError, OverflowError, binascii.Error) as error:
        raise InputError(f"input {name!r}: {error}") from None


def _text(value: object) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if value is None or value != value:  # Python's JSON has NaN.
        return b""
    if isinstance(value, int) or (isinstance(value, float) and abs(value) < 2**53):
        return str(value).encode()  # As a DataFrame's cell would be spelled.
    if isinstance(value, dict) and isinstance(value.get("b64"), str) and value["b64"].isascii():
        return base64.b64decode(value["b64"], validate=True)
    raise InputError(f"{value!r:.40} is not an id; send text, or an integer with all its digits")


def _float(value: object) -> float:
    if value is None:
        return np.nan
    if not isinstance(value, int | float) or abs(value) > np.finfo(np.float32).max:
        raise InputError(f"{value!r:.40} is not a finite number")
    return value


def _integer(value: object) -> int:
    if type(value) is not int or not -(2**31) <= value < 2**31:
        raise InputError(f"{value!r:.40} is not an integer")
    return value


def _switch(value: object) -> int:
    return int(value) if isinstance(value, bool) else _integer(value)


def write_outputs(outputs: Mapping[str, np.ndarray], *, by_row: bool) -> bytes:
    columns = {name: array.tolist() for name, array in outputs.items()}
    answer: Any = columns
    if len(columns) == 1:
        (answer,) = columns.values()
    elif by_row:
        answer = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    body = {"predictions" if by_row else "outputs": answer}
    return json.dumps(body, default=lambda text: text.decode(errors="replace")).encode()
