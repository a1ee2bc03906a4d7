"""XDL's protobuf files, whose groups hold a chain of sample tables."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from google.protobuf.message import Message

from zoo.core.errors import InputError, within
from zoo.core.mirror import url_of
from zoo.data.batch import Batch
from zoo.data.feature import MAIN, Feature
from zoo.data.formats.xdl import dense_feature, label_names, sparse_feature, xdl_schema
from zoo.data.formats.xdl_messages import read_groups
from zoo.data.frame import encode_frames
from zoo.data.schema import Schema
from zoo.data.source import Source, Units, check_names, generated_units
from zoo.data.units import Order, deal_units

_DENSE = 2
_WINDOW_BYTES, _SAMPLE_BYTES = 8 << 20, 2 << 20
Line = dict[str, Any]


class _Window:
    """The lines of some groups, table by table. Each sample points straight at its shared lines."""

    def __init__(self) -> None:
        self.tables: list[list[Line]] = [[]]
        self.row_of: list[list[int]] = []  # For each shared table.
        self.features: dict[str, Feature] = {}
        self.with_vectors: set[str] = set()  # Sparse features, which have no place for them.
        self.places: list[str] = []
        self.bytes = 0

    def add(self, group: Message, group_id: int, place: str) -> None:
        tables = [
            [self._line(line, depth) for line in table.lines]
            for depth, table in enumerate(group.tables)
        ]
        samples = tables[0] if tables else []
        if len(group.labels) not in (0, len(samples)):
            raise InputError(f"it has {len(group.labels)} labels for {len(samples)} samples")
        for sample, label in zip(samples, group.labels, strict=False):
            sample.update(zip(label_names(len(label.values)), label.values, strict=True))
        for sample, sample_id in itertools.zip_longest(samples, group.sample_ids[: len(samples)]):
            sample.update(sample_id=sample_id, group_id=group_id)

        while len(self.tables) < len(tables):  # Its line 0 is blank, for groups without the table.
            self.tables.append([{}])
            self.row_of.append([0] * len(self.tables[0]))
        rows = list(range(len(samples)))
        for depth, row_of in enumerate(self.row_of, 1):
            if depth >= len(tables):
                row_of += [0] * len(samples)
                continue
            rows = [group.tables[depth - 1].lines[row].refer for row in rows]
            if not all(0 <= row < len(tables[depth]) for row in rows):
                raise InputError(f"a line of table {depth - 1} refers to no line of the next")
            row_of += [len(self.tables[depth]) + row for row in rows]
        for own, lines in zip(self.tables, tables, strict=False):
            own += lines
        self.places += [place] * len(samples)
        self.bytes += group.ByteSize()

    def _line(self, line: Message, depth: int) -> Line:
        cells: Line = {}
        table = f"table_{depth}" if depth else MAIN
        for feature in line.features:
            if feature.old_values or feature.HasField("old_refer"):
                raise InputError(
                    "it follows an older XDL schema, with values in field 5 and `refer` inside a "
                    "feature; write the file again with a current XDL"
                )
            name, values = feature.name.decode(errors="replace"), feature.values
            if name in cells:
                raise InputError(f"{name!r} is given twice")
            known = self.features.get(name)
            if known and (known.table != table or known.holds_ids == (feature.type == _DENSE)):
                raise InputError(f"{name!r} has another type or table than in earlier records")
            if feature.type == _DENSE:
                numbers = [x for value in values for x in value.vector or [value.value]]
                cells[name] = numbers[0] if len(numbers) == 1 else numbers or None
                if numbers and not known:
                    self.features[name] = dense_feature(name, len(numbers), table)
                continue
            if any(one.vector for one in values):
                self.with_vectors.add(name)
            cells[name] = [f"{one.high}:{one.key}" if one.high else one.key for one in values]
            weights = cells[f"{name}_weights"] = [one.value for one in values]
            weighted = weights.count(1) < len(weights)
            if not known or (weighted and not known.weights):
                self.features[name] = sparse_feature(name, weighted=weighted, table=table)
        return cells

    def frames(self) -> list[pd.DataFrame]:
        frames = [pd.DataFrame(lines, dtype=object) for lines in self.tables]
        frames[0].index = pd.Index(self.places)
        return frames

    def encode(self, schema: Schema, keep: Sequence[str]) -> Batch:
        main, *shared = self.frames()
        for feature in schema.features:
            if feature.name in self.with_vectors:
                raise InputError(
                    f"the keys of {feature.name!r} have vectors, which would be lost; write those "
                    "as a dense feature, or --ignore it"
                )
            found = self.features.get(feature.name)
            if found and found.weights and not feature.weights:
                raise InputError(
                    f"{feature.name!r} has values, which would be lost; give the feature "
                    f"`weights: {found.weights}`"
                )
        present = {name for frame in (main, *shared) for name in frame}
        main = main.assign(**{name: None for name in schema.columns if name not in present})
        row_of = [np.array(some, np.int32) for some in self.row_of]
        return encode_frames(main, list(zip(shared, row_of, strict=True)), schema, keep)


class XdlProtobufSource(Source):
    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths, self.name = paths, self.name_for(paths)

    def _windows(self, files: Sequence[int], size: int) -> Iterator[_Window]:
        """The files take turns, so that each window has some of every one."""
        window = _Window()
        for records in itertools.zip_longest(*(read_groups(self.paths[file]) for file in files)):
            for file, (number, group) in ((f, r) for f, r in zip(files, records, strict=True) if r):
                with within(f"{self.paths[file]}, record {number}"):
                    window.add(
                        group, file << 40 | number, f"in record {number} of {self.paths[file]}"
                    )
            if window.bytes >= size:
                yield window
                window = _Window()
        if window.places:
            yield window

    @functools.cached_property
    def _head(self) -> _Window:
        return next(self._windows(range(len(self.paths))[:16], _SAMPLE_BYTES), _Window())

    def keeps(self, name: str) -> bool:
        return name in ("sample_id", "group_id")

    def sample(self) -> pd.DataFrame:
        main, *shared = self._head.frames()
        expanded = [f.iloc[rows] for f, rows in zip(shared, self._head.row_of, strict=True)]
        return pd.concat([frame.reset_index(drop=True) for frame in (main, *expanded)], axis=1)

    def default_schema(self) -> Schema:
        return xdl_schema(self._head.features, self.sample())

    def estimate_samples(self) -> int:
        size = sum(path.stat().st_size for path in self.paths)
        return round(len(self._head.places) * max(size / max(self._head.bytes, 1), 1))

    def units(self, schema: Schema, order: Order, keep: Sequence[str]) -> Units:
        found = list(self.sample().columns)
        with within(self.name):
            check_names(schema, keep, found, order)
        plan = deal_units(np.array([path.stat().st_size for path in self.paths]), order)

        def windows(unit: int) -> Iterator[Batch]:
            for window in self._windows(plan[unit][plan[unit] >= 0].tolist(), _WINDOW_BYTES):
                yield window.encode(schema, keep)

        units = generated_units(len(plan), windows, schema, keep)
        return units._replace(is_shared=not any(map(url_of, self.paths)))
