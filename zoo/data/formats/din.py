"""The six-column text of DIN's and DIEN's reference code."""

from collections.abc import Sequence

from zoo.core.errors import InputError, listed
from zoo.data.cells import LABEL_WORDS
from zoo.data.feature import Feature
from zoo.data.formats.csv import CsvSource
from zoo.data.formats.text import Field, fields_of
from zoo.data.schema import Schema

_COLUMNS = ["label", "user", "item", "category", "history_items", "history_categories"]


class DinSource(CsvSource):
    delimiters = "\t"
    quotes = False

    def fixed_columns(self, first_row: list[str]) -> list[str]:
        if len(first_row) not in (5, 6):
            raise InputError(
                "a DIN line has 6 cells joined by tabs, or 5 without the label; "
                f"the first has {len(first_row)}"
            )
        if (
            first_row[0].isidentifier()
            and len(first_row) == 6
            and first_row[0].lower() not in LABEL_WORDS
        ):
            raise InputError(f"this is a header, {listed(first_row)}, and DIN's format has none")
        return _COLUMNS[-len(first_row) :]

    def default_schema(self) -> Schema:
        histories = [
            Feature(name, "sequence", "user", vocabulary=candidate, separator="\x02")
            for name, candidate in zip(_COLUMNS[4:], _COLUMNS[2:4], strict=True)
        ]
        features = (Feature("user", table="user"), Feature("item"), Feature("category"), *histories)
        return Schema(features, labels=("label",), group="user")

    def fields(self, schema: Schema, keep: Sequence[str]) -> list[Field]:
        fields = fields_of(schema, keep)
        for at in range(1, len(fields)):
            pair = fields[at - 1 : at + 1]
            if [(one.role, one.column) for one in pair] == [("ids", n) for n in _COLUMNS[4:]]:
                fields[at] = fields[at]._replace(role="parallel_ids")
        return fields
