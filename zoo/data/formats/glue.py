"""GLUE's files: tabs and no quoting, so a cell may hold a bare `"`. CoLA's have no header."""

from zoo.data.formats.csv import TsvSource
from zoo.data.formats.detection import is_cola


class GlueSource(TsvSource):
    quotes = False

    def fixed_columns(self, first_row: list[str]) -> list[str] | None:
        return ["source", "label", "mark", "sentence"] if is_cola("\t".join(first_row)) else None
