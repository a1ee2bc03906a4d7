"""`--label_from`: labels that SQL conditions make of the data's columns."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf

from zoo.core.database import engine
from zoo.core.errors import InputError, within
from zoo.data import cells
from zoo.data.batch import Batch
from zoo.data.derived import Derived
from zoo.data.kept import read_text
from zoo.data.schema import Schema
from zoo.data.source import Source, Units, require_columns
from zoo.data.units import Order
from zoo.ops.library import marked_errors

_EXACT = cells.exact_limit(np.float64)
_MOST_AS_TEXT = 3
# The formats spell these differently, so they are not compared as text.
_SPELLINGS = {
    "BOOLEAN": "(?i:true|false)",
    "TIMESTAMP": r"[1-9]\d{3}-[01]\d-[0-3]\d(?:[T ]\d\d:\d\d:\d\d(?:\.\d+)?)?",
}


class LabelRule:
    """An SQL condition on a log's columns, in which a missing cell is NULL."""

    def __init__(self, condition: str, sample: pd.DataFrame) -> None:
        self._condition = condition
        tokens = re.findall(r"""'[^']*'|"([^"]*)"|(\w+)""", condition)
        words = {(quoted or bare).lower() for quoted, bare in tokens}
        self.columns = [name for name in sample if name and name.lower() in words]
        if not self.columns:
            raise InputError(f"--label_from={condition!r} names none of the columns")
        require_columns(self.columns, list(sample.columns))
        self._types = {name: _sql_type(sample[name]) for name in self.columns}
        # The condition may take some as text, as LIKE does. As few as possible are.
        spelled = self._spelled
        sizes = range(min(len(spelled), _MOST_AS_TEXT) + 1)
        choices = [*(some for size in sizes for some in combinations(spelled, size)), spelled]
        tried = (self._types | dict.fromkeys(some, "VARCHAR") for some in choices)
        if spelled:
            self._types = next((one for one in tried if self._fits(sample, one)), self._types)

    @property
    def _spelled(self) -> list[str]:
        return [name for name, kind in self._types.items() if kind in _SPELLINGS]

    def _fits(self, sample: pd.DataFrame, types: Mapping[str, str | None]) -> bool:
        try:
            self._values(sample.head(1), types)
        except InputError as error:
            return isinstance(error, cells.BadCellsError)
        return True

    def labels(self, raw: pd.DataFrame) -> np.ndarray:
        """Worked out once for each distinct set of cells."""
        sets = raw.groupby(self.columns, sort=False, dropna=False).ngroup().to_numpy()
        return self._of_each(raw.iloc[np.unique(sets, return_index=True)[1]])[sets]

    def _of_each(self, raw: pd.DataFrame) -> np.ndarray:
        labels, is_odd = np.zeros(len(raw), np.float32), np.zeros(len(raw), bool)
        for name in self._spelled:
            pattern = _SPELLINGS[str(self._types[name])]
            is_odd |= ~cells.as_text(raw[name]).str.fullmatch(f"(?:{pattern})?").to_numpy(bool)
        if not is_odd.all():
            labels[~is_odd] = self._values(raw[~is_odd], self._types)
        if is_odd.any():  # Such as `unknown` among booleans. It is text, if the condition allows.
            try:
                as_text = self._types | dict.fromkeys(self._spelled, "VARCHAR")
                labels[is_odd] = self._values(raw[is_odd], as_text)
            except InputError:
                cells.refuse(raw[self._spelled[0]], is_odd, "is unlike the column's others")
        if (bad := ~np.isin(labels, (0, 1))).any():
            cause = "makes --label_from neither true nor false; coalesce(..., false) decides NULL"
            cells.refuse(raw[self.columns[0]], bad, cause)
        return labels

    def _values(self, raw: pd.DataFrame, types: Mapping[str, str | None]) -> np.ndarray:
        text, casts = {}, []
        for name, sampled in types.items():
            column = cells.as_text(raw[name])
            missing, kind = (column == "").to_numpy(), sampled or _sql_type(column)
            if kind not in (None, "VARCHAR", *_SPELLINGS):
                numbers, bad = cells.try_numbers(column)
                if (bad := bad | (kind == "DOUBLE") & (abs(numbers) >= _EXACT)).any():
                    cells.refuse(column, bad, "is not a number like the column's others")
                missing = np.isnan(numbers)
            text[name] = pa.array(column.to_numpy(), pa.string(), mask=missing)
            quoted = '"' + name.replace('"', '""') + '"'
            casts.append(f"CAST({quoted} AS {kind}) AS {quoted}" if kind else f"NULL AS {quoted}")
        with engine(enable_external_access=False) as connection:
            typed = connection.from_arrow(pa.table(text)).project(", ".join(casts))
            # Only a filter refuses aggregates and windows, which would see one chunk at a time.
            typed.filter(f"({self._condition}) IS NULL").limit(0).fetchall()
            values = typed.project(f"CAST(({self._condition}) AS DOUBLE)").df()
        return values.iloc[:, 0].to_numpy(np.float32, na_value=np.nan)


def _sql_type(column: pd.Series) -> str | None:
    """None if it is empty."""
    text = cells.as_text(column)
    if (text := text[text != ""]).empty:
        return None
    for kind, pattern in _SPELLINGS.items():
        if text.str.fullmatch(pattern).all():
            return kind
    numbers, bad = cells.try_numbers(text)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) <= bad.sum() or text.str.match(r"0\d").any():
        return "VARCHAR"
    return "DECIMAL(38, 10)" if abs(numbers).max() >= _EXACT else "DOUBLE"


class WithLabels(Derived):
    def __init__(self, origin: Source, conditions: Mapping[str, str]) -> None:
        """`conditions` are by the names of their labels."""
        super().__init__(origin)
        with origin.naming_its_doubt():
            self._rules = {n: LabelRule(one, origin.sample()) for n, one in conditions.items()}
        self.columns = list(dict.fromkeys(n for one in self._rules.values() for n in one.columns))

    def adds(self, name: str) -> bool:
        return name in self._rules

    def extended(self, sample: pd.DataFrame) -> pd.DataFrame:
        text = pd.DataFrame({name: cells.as_text(sample[name]) for name in self.columns})
        return sample.assign(**self._labels(text))

    def _labels(self, raw: pd.DataFrame) -> dict[str, np.ndarray]:
        try:
            return {name: rule.labels(raw) for name, rule in self._rules.items()}
        except cells.BadCellsError:
            with within(self.name):
                self.check_labels()
            raise

    def incidental_columns(self) -> dict[str, str]:
        """They would give the label away."""
        return super().incidental_columns() | dict.fromkeys(self.columns, "--label_from reads {}")

    def default_schema(self) -> Schema | None:
        fixed = super().default_schema()
        return fixed and fixed.replace(labels=[*self._rules], targets=(), graded=False)

    def asked(self, schema: Schema, keep: Sequence[str]) -> tuple[Schema, list[str]]:
        given = [name for name in schema.labels if name not in self._rules]
        if len(given) == len(schema.labels):
            return schema, list(keep)
        own, kept = schema.replace(labels=given), [*keep, *self.columns]
        self.origin.settle_on([*own.columns, *kept])
        return own, kept

    def check_labels(self) -> None:
        """Reads the data in order, so that a refusal can name its row."""
        for _, frame in read_text(self.origin, Schema((), texts=(self.columns[0],)), self.columns):
            for rule in self._rules.values():
                rule.labels(frame)

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        own, kept = self.asked(schema, keep)
        units = self.origin.units(own, order, kept)
        if own.labels == schema.labels:
            return units

        def derive(raw: np.ndarray) -> np.ndarray:
            with marked_errors():
                labels = self._labels(pd.DataFrame(raw, None, self.columns, object))
            return np.column_stack([*labels.values()])

        def labelled(window: Batch) -> Batch:
            made = tf.numpy_function(derive, [window.kept[:, len(keep) :]], tf.float32)
            both = tf.concat([window.labels, tf.ensure_shape(made, [None, len(self._rules)])], 1)
            places = [[*own.labels, *self._rules].index(name) for name in schema.labels]
            labels = tf.gather(both, places, axis=1)
            return window._replace(labels=labels, kept=window.kept[:, : len(keep)])

        return units.mapped(labelled)
