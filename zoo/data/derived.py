"""A source with more columns than the one that it is made from."""

import abc
import copy
import functools
from collections.abc import Iterator, Sequence
from typing import TypeVar

import pandas as pd

from zoo.data.bad_rows import BadRow
from zoo.data.feature import Feature
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.units import Order

_Self = TypeVar("_Self", bound="Derived")


class Derived(Source):
    def __init__(self, origin: Source) -> None:
        self.origin, self.name, self.named_as = origin, origin.name, origin.named_as
        self.files, self.format_name = origin.files, origin.format_name
        self.id_rule = origin.id_rule

    @abc.abstractmethod
    def asked(self, schema: Schema, keep: Sequence[str]) -> tuple[Schema, list[str]]:
        """What the origin must read for these."""

    @abc.abstractmethod
    def extended(self, sample: pd.DataFrame) -> pd.DataFrame:
        """The origin's sample, with the added columns."""

    @functools.cached_property
    def _sample(self) -> pd.DataFrame:
        return self.extended(self.origin.sample())

    def sample(self) -> pd.DataFrame:
        return self._sample

    def focus(self, wanted: Sequence[str], ignored: Sequence[str] = ()) -> None:
        before = self.origin.sample()
        self.origin.focus([name for name in wanted if not self.adds(name)], ignored)
        if self.origin.sample() is not before:
            vars(self).pop("_sample", None)

    def settle_on(self, columns: Sequence[str]) -> None:
        self.origin.settle_on([name for name in columns if not self.adds(name)])

    @abc.abstractmethod
    def adds(self, name: str) -> bool: ...

    def holding(self: _Self, records: bytes) -> _Self:
        other = copy.copy(self)
        other.origin = self.origin.holding(records)
        other.files, other.opened_by = other.origin.files, None
        return other

    def bad_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> Iterator[BadRow]:
        schema, keep = self.asked(schema, keep)
        return self.origin.bad_rows(schema, order, keep)

    def check_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> None:
        schema, keep = self.asked(schema, keep)
        self.origin.check_rows(schema, order, keep)

    def has_column(self, name: str) -> bool:
        return self.adds(name) or self.origin.has_column(name)

    def keeps(self, name: str) -> bool:
        return self.origin.keeps(name)

    def incidental_columns(self) -> dict[str, str]:
        return self.origin.incidental_columns()

    def typed_features(self) -> dict[str, Feature]:
        return self.origin.typed_features()

    def join_keys(self) -> dict[str, str]:
        return self.origin.join_keys()

    def doubt(self) -> str:
        return self.origin.doubt()

    def estimate_samples(self) -> int | None:
        return self.origin.estimate_samples()

    def default_schema(self) -> Schema | None:
        return self.origin.default_schema()

    def shared_columns(self) -> dict[str, str]:
        return self.origin.shared_columns()
