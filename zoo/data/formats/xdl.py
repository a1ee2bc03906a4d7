"""XDL's text: sample id|group id|sparse|dense|labels|timestamp"""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.core.errors import InputError, within
from zoo.data import cells
from zoo.data.feature import MAIN, Feature
from zoo.data.formats.text import Parser, TextSource, attributes, paired_fields
from zoo.data.formats.text_file import TextFile
from zoo.data.numbers import DEFAULT_BUCKETS
from zoo.data.schema import Schema
from zoo.data.source import check_names
from zoo.data.units import Order
from zoo.ops.library import kernels

_ODD_KEY = re.compile(r'[^,]{0,40}[\s"][^,]*')
_WEIGHT = re.compile(r":(?!1(\.0*)?(,|$))")


def label_names(count: int) -> list[str]:
    return ["label"] if count == 1 else [f"label_{number}" for number in range(count)]


def sparse_feature(name: str, *, weighted: bool, table: str = MAIN) -> Feature:
    weights = f"{name}_weights" if weighted else None
    return Feature(name, "ids", table, combiner="sum", weights=weights, separator=",")


def dense_feature(name: str, width: int, table: str = MAIN) -> Feature:
    if width == 1:
        return Feature(name, "number", table, buckets=DEFAULT_BUCKETS)
    return Feature(name, "vector", table, length=width, separator=",")


def xdl_schema(features: Mapping[str, Feature], sample: pd.DataFrame) -> Schema:
    """Two labels that always add up to 1 are XDL's [no click, click]."""
    labels = ("label",) if "label" in sample else ()
    if "label_1" in sample and "label_2" not in sample:
        total = cells.try_labels(sample["label_0"]) + cells.try_labels(sample["label_1"])
        labels = ("label_1",) if np.allclose(total, 1) else ()
    return Schema(tuple(features.values()), labels, group="group_id")


class XdlSource(TextSource):
    def __init__(self, paths: Sequence[Path]) -> None:
        super().__init__([TextFile(path) for path in paths])

    @functools.cached_property
    def _survey(self) -> tuple[pd.DataFrame, dict[str, Feature]]:
        """For samples only: lines that do not parse are left for the real reader to report."""
        rows, weighted, widths = [], dict[str, bool](), dict[str, int]()
        text = self.sample_text()
        for parts in (line.rstrip("\r").split("|") for line in text.split("\n")):
            if len(parts) != 6:
                continue
            sparse, dense = (dict(re.findall("([^;@]+)@([^;]*)", some)) for some in parts[2:4])
            for name, cell in sparse.items():
                if odd := _ODD_KEY.search(cell):
                    raise InputError(
                        f"{self.name}, sample {parts[0][:40]!r}: the key {odd[0][:40]!r} of "
                        f"{name!r} holds a space or a quote; join XDL's keys by commas alone"
                    )
                weighted[name] = weighted.get(name) or bool(_WEIGHT.search(cell))
            widths |= {name: cell.count(",") + 1 for name, cell in dense.items() if cell}
            labels = parts[4].split(",") if parts[4] else []
            own = {"sample_id": parts[0], "group_id": parts[1], "timestamp": parts[5]}
            own |= dict(zip(label_names(len(labels)), labels, strict=True))
            rows.append(own | sparse | dense)
        if not rows and text.strip():
            raise InputError(f"{self.name}: no line has XDL's 6 parts joined by |")
        features = {name: sparse_feature(name, weighted=some) for name, some in weighted.items()}
        features |= {name: dense_feature(name, width) for name, width in widths.items()}
        return pd.DataFrame(rows, dtype=object).fillna(""), features

    def keeps(self, name: str) -> bool:
        return name in self.sample() and name not in self._survey[1]

    def sample(self) -> pd.DataFrame:
        return self._survey[0]

    def default_schema(self) -> Schema:
        return xdl_schema(self._survey[1], self.sample())

    def parser(self, schema: Schema, order: Order, keep: Sequence[str]) -> Parser:
        with within(self.name):
            check_names(schema, keep, list(self.sample().columns), order)

        fields = [
            one._replace(separator=ord(",") if one.separator else 0)
            for one in paired_fields(schema, keep)
        ]

        return lambda _, *blocks, **options: kernels().zoo_parse_xdl(
            *blocks, **attributes(fields), **options
        )
