"""Finds the rows of a sheet that are no samples: a "Total" row, dashes, or empty cells.

Training knows them by their label. Scoring reads no label, so it warns of them.
"""

import re
import warnings

import pandas as pd

from zoo.data.cells import as_text

_TOTAL = (
    r"(?i:(grand |sub-? ?)?totals?|sums?|average|summe|gesamt(ergebnis)?|total général|totale"
    r"|合计|总计|小计|合計|итого):?"
)
_NO_TEXT = r'([-+\d ,;|\t".%$€£¥()]|(?i:n/?an?))'
# A total has only numbers and empty cells beside it, unlike a brand of that name.
_TOTAL_ROW = rf'[ ,;|\t"]*({_TOTAL}( \(.*\))?|\(\d+ rows?.*\))[ "]*([,;|\t]{_NO_TEXT}*)?'
_RULED_LINE = r'(?=[+: ,;|\t"]*[-=_]([-=_]|[ "]*[,;|\t][ "]*[-=_]))[-=_+: ,;|\t"]+'
_EMPTY_ROW = r"(?P<empty>[,;|\t]{2,})"
_NO_SAMPLE = re.compile(rf"^({_TOTAL_ROW}|{_RULED_LINE}|{_EMPTY_ROW})\r?$", re.MULTILINE)
_FRAME_ENDS = 3


def warn_of_totals(place: object, text: str, first_line: int | None) -> None:
    """`text` is lines of a table, from `first_line` on if that is known."""
    if found := _NO_SAMPLE.search(text):
        line = first_line and first_line + text.count("\n", 0, found.start())
        _warn(f"{place}, {f'line {line}' if line else 'near its end'}", found)


def warn_of_totals_in_frame(place: object, frame: pd.DataFrame) -> None:
    ends = (
        frame if len(frame) <= 2 * _FRAME_ENDS else frame.iloc[[*range(-_FRAME_ENDS, _FRAME_ENDS)]]
    )
    for name, row in zip(ends.index, ends.to_numpy(object), strict=True):
        if found := _NO_SAMPLE.fullmatch(",".join(as_text(pd.Series(row, dtype=object)))):
            return _warn(f"{place}, row {name}", found)


def _warn(place: str, row: re.Match[str]) -> None:
    sign = "has only empty cells" if row["empty"] else "looks like a total or a ruled line"
    warnings.warn(
        f"{place}: {row[1][:40]!r} {sign}, and is scored as a sample; remove it if it is none",
        stacklevel=2,
    )
