"""Fits a request's inputs to a version's, so that old and new clients can use either version."""

import logging
import threading
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import prometheus_client as prometheus
import tensorflow as tf

from zoo.artifacts.saved_model import input_name
from zoo.core.errors import InputError, unknown
from zoo.data.schema import Schema

log = logging.getLogger(__name__)
_MOST_NAMES, _OTHER = 100, "(other)"  # A client can make up any number of names.


def optional_inputs(schema: Schema | None) -> list[list[str]]:
    """Each optional feature's: its own, and that of its weights."""
    features = [feature for feature in schema.features if feature.optional] if schema else []
    return [[input_name(name) for name in (f.name, f.weights) if name] for f in features]


class InputNames:
    def __init__(self, registry: prometheus.CollectorRegistry) -> None:
        self._ignored, self._absent = (
            prometheus.Counter(name, f"Requests {what}.", ["input"], registry=registry)
            for name, what in (
                ("zoo_ignored_inputs", "with an input that their version does not use"),
                ("zoo_absent_inputs", "that leave out an optional input"),
            )
        )
        self._known: set[str] = set()
        self._adding = threading.Lock()

    def used(
        self, given: Collection[str], specs: Mapping[str, tf.TensorSpec], schema: Schema | None
    ) -> list[str]:
        """Those of the given names that the signature takes. All that it needs must be there."""
        absent, extra = [n for n in specs if n not in given], [n for n in given if n not in specs]
        left_out = [n for some in optional_inputs(schema) if {*some} <= {*absent} for n in some]
        if (needed := sorted({*absent} - {*left_out})) or len(absent) == len(specs):
            for name in extra[:_MOST_NAMES]:
                if "did you mean" in str(hint := unknown("input", name[:80], absent)):
                    raise InputError(f"{hint} The request lacks {', '.join(needed or absent)}")
            raise InputError(f"the request lacks the inputs {', '.join(needed or absent)}")
        for name in left_out:
            self._absent.labels(name).inc()
        for label in {self._label(name[:80]) for name in extra[:_MOST_NAMES]}:
            self._ignored.labels(label).inc()
        return [name for name in specs if name in given]

    def _label(self, name: str) -> str:
        name = name.encode(errors="replace").decode()
        with self._adding:
            if name not in self._known and len(self._known) < _MOST_NAMES:
                self._known.add(name)
                log.warning("warning: the input %r is ignored by a version that lacks it", name)
        return name if name in self._known else _OTHER


def with_blanks(
    inputs: Mapping[str, np.ndarray], specs: Mapping[str, tf.TensorSpec], schema: Schema | None
) -> dict[str, Any]:
    """An input that was left out is missing in every row. It has the rows of its sample table."""
    filled = dict(inputs)
    if len(inputs) == len(specs):
        return filled
    features = schema.features if schema else ()
    table_of = {input_name(n): f.table for f in features for n in (f.name, f.weights) if n}
    for name in specs.keys() - inputs.keys():
        beside = [one for n, one in inputs.items() if table_of.get(n) == table_of[name]]
        rows = max((len(one) for one in beside or inputs.values() if one.ndim), default=1)
        shape = [rows, *(width or 0 for width in specs[name].shape[1:])]
        is_text = specs[name].dtype == tf.string
        filled[name] = np.full(shape, b"", object) if is_text else np.full(shape, np.nan, "f4")
    return filled
