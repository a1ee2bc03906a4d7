"""Criteo's click logs: a label, 13 counts and 26 hashed ids."""

from pathlib import Path

from zoo.core.errors import InputError
from zoo.data.feature import Feature
from zoo.data.formats.csv import CsvFile, CsvSource
from zoo.data.numbers import DEFAULT_BUCKETS
from zoo.data.schema import Schema

_NUMBERS = [f"I{i}" for i in range(1, 14)]
_IDS = [f"C{i}" for i in range(1, 27)]


class CriteoSource(CsvSource):
    delimiters = "\t,;"

    def _open(self, path: Path) -> CsvFile:
        file = super()._open(path)
        # Kaggle's copies have a header, which spells the names in several ways.
        usual = {name.lower(): name for name in ("label", *_NUMBERS, *_IDS)}
        file.columns = [usual.get(name.lower(), name) for name in file.columns]
        return file

    def fixed_columns(self, first_row: list[str]) -> list[str] | None:
        if "i1" in [cell.strip().lower() for cell in first_row]:
            return None
        if len(first_row) == 39:
            return [*_NUMBERS, *_IDS]
        if len(first_row) == 40:
            return ["label", *_NUMBERS, *_IDS]
        raise InputError(
            f"a Criteo line has 40 cells, or 39 without the label; the first has {len(first_row)}"
        )

    def default_schema(self) -> Schema:
        numbers = [
            Feature(name, "number", scale="log", buckets=DEFAULT_BUCKETS) for name in _NUMBERS
        ]
        return Schema((*numbers, *map(Feature, _IDS)), labels=("label",))
