"""What every kind of input offers."""

import abc
import collections
import difflib
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
import tensorflow as tf

from zoo.core.errors import InputError, listed, unknown
from zoo.core.settings import Json
from zoo.data.bad_rows import BadRow, Tolerance
from zoo.data.batch import Batch
from zoo.data.cells import as_text
from zoo.data.feature import Feature
from zoo.data.list_cells import to_items
from zoo.data.names import respelled
from zoo.data.schema import Schema
from zoo.data.units import Order
from zoo.ops.library import marked_errors, plain_errors

SAMPLE_ROWS = 20_000
_SPELLED_ROWS = 2000


class Units(NamedTuple):
    """One epoch's work: `read(unit)` gives that unit's windows, which are large Batches.

    A window is flat, or has the schema's tables.
    """

    size: int
    read: Callable[[tf.Tensor], tf.data.Dataset]
    is_portable: bool = False  # Whether another machine can read any part of a unit quickly.
    is_shared: bool = False  # Whether it can open the files where they lie, and read whole units.

    def mapped(self, change: Callable[[Batch], Batch]) -> "Units":
        """`change` may need Python, or tables of this process."""
        return self._replace(read=lambda unit: self.read(unit).map(change), is_portable=False)


class Source(abc.ABC):
    """Data that can be read any number of times."""

    name = "the data"
    named_as = ""  # The paths and globs that the user gave, joined by commas.
    opened_by: Json | None = None  # What `open_again` needs, if it is of files.
    format_name: str | None = None
    files: Sequence[Any] = ()
    is_batched = False  # Whether its windows already are the batches that the user wants.
    varies_by_epoch = False  # Even when it is not shuffled.
    tolerance: Tolerance | None = None  # With one, `units` skips the bad rows.
    can_peek = True  # A look at a generator may use its samples up.
    id_rule: int | None = None  # If its ids are made already, the rule that made them.
    unnamed_label: str | None = None  # The sample's column of a label that came without a name.
    _checked: frozenset[str] = frozenset()

    @abc.abstractmethod
    def sample(self) -> pd.DataFrame:
        """Some thousands of rows as they were given, to infer a schema from."""

    @abc.abstractmethod
    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        """Reads the columns that `schema` names, and the `keep` columns as text."""

    def bad_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> Iterator[BadRow]:
        raise InputError(f"{self.name}: --max_bad_rows is for text files and Parquet")

    def check_rows(self, schema: Schema, order: Order, keep: Sequence[str]) -> None:
        """Before `units` skips any: once, unless other columns are wanted later."""
        if self.tolerance and not self._checked >= {*schema.columns}:
            self.tolerance.save_or_refuse(self.name, self.bad_rows(schema, order, keep))
            self._checked |= {*schema.columns}

    def sample_of(self, names: Sequence[str]) -> pd.DataFrame:
        """The sample, with these columns spelled so."""
        return self.sample().set_axis(respelled(self.sample().columns, names), axis=1)

    def peek(self, name: str) -> pd.Series:
        """The sample's column, for hints that one can do without. It may be empty."""
        sample = self.sample_of([name]) if self.can_peek else pd.DataFrame()
        return sample[name] if list(sample).count(name) == 1 else pd.Series([], dtype=object)

    def sampled_ids(self, feature: Feature, id_rule: int) -> pd.Series:
        """Some of a feature's ids as the data spells them, with their repeats."""
        column = (
            self.peek(feature.name) if self.keeps(feature.name) else pd.Series([], dtype=object)
        )
        column = column.iloc[:: len(column) // _SPELLED_ROWS + 1]
        text = as_text(to_items(column, feature.syntax(id_rule))[0] if feature.is_list else column)
        return text[text != ""]

    def has_column(self, name: str) -> bool:
        return name in self.sample_of([name]).columns

    def weight_column(self, schema: Schema) -> str | None:
        return schema.weight

    def focus(self, wanted: Sequence[str], ignored: Sequence[str] = ()) -> None:  # noqa: B027
        """Says which columns matter, for data in which that decides what a sample is."""

    def settle_on(self, columns: Sequence[str]) -> None:  # noqa: B027
        """Like `focus`, once it is sure that no other column is read."""

    def incidental_columns(self) -> dict[str, str]:
        """Those that are no features unless they are asked for. Each reason has {} for names."""
        return {}

    def typed_features(self) -> dict[str, Feature]:
        """The columns whose type in the file decides their kind."""
        return {}

    def join_keys(self) -> dict[str, str]:
        """For each column that comes from a side table, its key."""
        return {}

    def holding(self, records: bytes) -> "Source":
        """Other records, which are read in this one's dialect. It keeps its sample."""
        raise InputError(f"a message cannot be in the format {self.format_name}")

    def doubt(self) -> str:
        """Why its columns may have other names than are wanted."""
        return ""

    @contextmanager
    def naming_its_doubt(self) -> Iterator[None]:
        """Around a search for columns."""
        try:
            yield
        except InputError as error:
            doubt = self.doubt()
            raise InputError(f"{self.name}: {doubt}") if doubt else error from None

    def estimate_samples(self) -> int | None:
        return None

    def default_schema(self) -> Schema | None:
        """The schema that the format itself fixes, if any."""
        return None

    def keeps(self, name: str) -> bool:
        """Whether `keep` gives this column's items as they were spelled."""
        return True

    def shared_columns(self) -> dict[str, str]:
        """The shared table of each column that the data stores once for several samples."""
        return {}

    @tf.autograph.experimental.do_not_convert
    def first_window(self, schema: Schema, *, scoring: bool = False) -> Batch | None:
        with plain_errors():
            return next(
                iter(self.units(schema, Order(scoring=scoring), ()).read(tf.constant(0, tf.int64))),
                None,
            )

    @staticmethod
    def name_for(paths: Sequence[object]) -> str:
        return str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def generated_units(
    size: int, windows: Callable[[int], Iterator[Batch]], schema: Schema, keep: Sequence[str]
) -> Units:
    """For formats that Python reads. `windows` gives Batches with the schema's tables."""
    spec = Batch.spec(schema, keep)

    def generate(unit: int) -> Iterator[tuple[tf.Tensor, ...]]:
        with marked_errors():
            yield from (tuple(window.tensors()) for window in windows(int(unit)))

    def read(unit: tf.Tensor) -> tf.data.Dataset:
        signature = tuple(spec.tensors())
        flat = tf.data.Dataset.from_generator(generate, output_signature=signature, args=(unit,))
        return flat.map(lambda *tensors: spec.with_tensors(tensors))

    return Units(size, read)


def require_columns(wanted: Sequence[str], present: Sequence[str]) -> None:
    counts, claimed = collections.Counter(present), set(wanted)
    absent = [name for name in dict.fromkeys(wanted) if not counts[name]]
    if len(absent) > 1:
        raise InputError(
            f"its columns have other names than are needed. It lacks {listed(absent)}, and has "
            f"{listed(present)}. Rename them, or add a header if those are no names"
        )
    for name in wanted:
        if not counts[name]:
            raise unknown("column", name, present, taken=claimed)
        if counts[name] > 1:
            raise InputError(f"two columns are named {name!r}; rename one")


def check_names(schema: Schema, keep: Sequence[str], found: Sequence[str], order: Order) -> None:
    """A line may leave a feature out, so a misspelt one would otherwise be empty all along."""
    others = [name for name in (schema.weight, schema.group) if name]
    require_columns([*schema.labels, *others, *keep], found)
    claimed, present = {*schema.columns}, {*found}
    unclaimed = [name for name in found if name not in claimed]
    for name in (feature.name for feature in schema.features if feature.name not in present):
        if order.shuffle and difflib.get_close_matches(name, unclaimed, cutoff=0.8):
            raise unknown("feature", name, unclaimed)
        warnings.warn(
            f"no sampled line has the feature {name!r}: it is rare or misspelt", stacklevel=2
        )
