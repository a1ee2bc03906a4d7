"""Lets workers read the formats that need Python, such as Parquet.

A job's graph comes from the chief, and can hold no Python. But it can call, by name, a function
that each worker has registered for itself.
"""

import dataclasses
import functools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from threading import Lock

import numpy as np
import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError
from zoo.core.internals import register_py_func
from zoo.data.batch import Batch
from zoo.data.inputs import open_again
from zoo.data.schema import Schema
from zoo.data.sharing import compress
from zoo.data.source import Source, Units
from zoo.data.units import Order
from zoo.ops.library import marked_errors, plain_errors

_TOKEN = "zoo_window"


class ReadByWorkers(Source):
    """On the chief: the same windows as `source`, from wherever their graph runs."""

    def __init__(self, source: Source) -> None:
        self._source, self.name, self.is_batched = source, source.name, source.is_batched

    def sample(self) -> pd.DataFrame:
        return self._source.sample()

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        size, spec = self._source.units(schema, order, keep).size, Batch.spec(schema, keep)
        reading = {"schema": schema.to_dict(), "order": dataclasses.asdict(order), "keep": keep}
        parts = self._source.opened_by, reading | {"size": size}
        request = [json.dumps(one, default=os.fspath) for one in parts]
        types = [tf.bool, *(one.dtype for one in spec.tensors())]

        def window(_: tf.Tensor, *tensors: tf.Tensor) -> Batch:
            shapes = (one.shape for one in spec.tensors())
            return spec.with_tensors(list(map(tf.ensure_shape, tensors, shapes)))

        def read(unit: tf.Tensor) -> tf.data.Dataset:
            def fetch(number: tf.Tensor) -> tuple[tf.Tensor, ...]:
                arguments = [*map(tf.constant, request), unit, number]
                return tuple(tf.raw_ops.PyFunc(input=arguments, token=_TOKEN, Tout=types))

            fetched = tf.data.Dataset.counter().map(fetch)
            return fetched.take_while(lambda exists, *_: tf.reshape(exists, [])).map(window)

        return Units(size, read, is_portable=True)


@functools.lru_cache(1)
def _opened(opening: bytes) -> Source:
    return open_again(json.loads(opening))


def _traced_reading(opening: bytes, reading: bytes) -> tuple[Callable[..., tf.data.Dataset], Batch]:
    """A graph from a unit and a number to the tensors of the windows from there on."""
    source, asked = _opened(opening), json.loads(reading)
    schema = Schema.from_dict(asked["schema"])
    units = source.units(schema, Order(**asked["order"]), asked["keep"])
    if units.size != asked["size"]:
        raise InputError(f"{source.name}: it has changed since the chief opened it")

    @tf.function(input_signature=[tf.TensorSpec([], tf.int64)] * 2, autograph=False)
    def read(unit: tf.Tensor, number: tf.Tensor) -> tf.data.Dataset:
        windows = units.read(unit).skip(number)
        return windows.map(lambda window: tuple(compress(window, schema).tensors()))

    return read, Batch.spec(schema, asked["keep"])


class _Windows:
    """On a worker. A job asks for one unit's windows in turn."""

    def __init__(self) -> None:
        self._lock, self._reading = Lock(), functools.lru_cache(1)(_traced_reading)
        self._next: tuple[object, ...] = ()  # The arguments that `_rest` answers next.
        self._rest: Iterator[tuple[tf.Tensor, ...]] = iter(())

    @tf.autograph.experimental.do_not_convert
    def __call__(self, opening: bytes, reading: bytes, unit: int, number: int) -> list[np.ndarray]:
        with self._lock, marked_errors(), plain_errors():
            read, spec = self._reading(opening, reading)
            if self._next != (opening, reading, unit, number):  # A lost chief's job may still ask.
                self._rest = iter(read(unit, number))
            tensors, self._next = next(self._rest, None), (opening, reading, unit, number + 1)
        nothing = (tf.zeros([0], one.dtype) for one in spec.tensors())
        return [np.array(tensors is not None), *(one.numpy() for one in tensors or nothing)]


def offer_windows() -> None:
    register_py_func(_TOKEN, _Windows())
