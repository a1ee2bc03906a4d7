"""Event times, which are numbers or ISO dates."""

import re

import numpy as np
import pandas as pd

from zoo.data import cells

NOT_A_TIME = "is not a time like the others: a number or an ISO date"


def parse_times(column: pd.Series) -> np.ndarray:
    """Numbers as they are; dates and times as datetime64 in UTC."""
    text = cells.as_text(column).str.strip()
    if text.empty or re.fullmatch(r"-?[\d.]+([eE][+-]?\d+)?", text.iloc[0]):
        times = pd.to_numeric(text, errors="coerce")
    else:
        times = pd.to_datetime(text, errors="coerce", format="ISO8601", utc=True).dt.tz_localize(
            None
        )
    if times.isna().any():
        cells.refuse(column, times.isna().to_numpy(), NOT_A_TIME)
    return times.to_numpy()
