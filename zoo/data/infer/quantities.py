"""Whether a column holds quantities or ids: by its name, its values, and how they predict."""

import itertools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from zoo.data import cells

_ID_NAME = re.compile(r"(^|[\W_])(?i:u?u?ids?|key|code|zip)$|[a-z](Id|ID)s?$|(?i:(user|item)id)$")
_THINGS = set(
    re.findall(
        r"\w+",
        """account ad adgroup advertiser album app article artist asin author book brand business
        buyer campaign candidate cat cate category channel city class cluster country creative
        customer device doc document domain genre group idx item listing member merchant movie node
        player post postcode product publisher query region segment seller session shop site sku
        slot song source store tag track type user vendor video visitor zipcode
        """,
    )
)
_MEASURES = set(
    re.findall(
        r"\w+",
        """age amount amt balance bid budget bytes cost depth distance dividends duration dwell fee
        freshness gain gains height income len length loss losses price qty quantity rate ratio
        recency revenue salary score sec secs spend tenure views wage weight width
        """,
    )
)
_COUNTS = set(
    re.findall(
        r"\w+",
        """avg cnt count counts days hours max mean min minutes months ms n nights num pct per
        percent seconds since sum total weeks years
        """,
    )
)
_LINKS = {"at", "by", "for", "from", "in", "last", "of", "on", "to", "with"}
_TIMES = re.compile(r"(date|time)+(stamp)?|ts|\w+time")
_FAILED_NUMBER = r"(?i)[+-]?inf(inity)?|#(div/0|num|value|ref)!|#name\?|-?1\.#(inf|ind)\w*"
_FEW_VALUES = 12  # So few that each may as well have a row of its own.
_MOSTLY, _FEW_WORDS = 0.95, 3


class Guess(NamedTuple):
    kind: str
    is_sure: bool = True


_ID, _NUMBER = Guess("id"), Guess("number")
_PERHAPS_ID, _PERHAPS_NUMBER = Guess("id", False), Guess("number", False)


def is_named_like_ids(name: str) -> bool:
    """Such as `user` and `src_node`, but not `n_items` or `time_on_site`."""
    words = _words(name)
    is_thing = bool(words) and words[-1] in _THINGS and not _LINKS.intersection(words)
    return (is_thing and not _is_named_like_numbers(words)) or bool(_ID_NAME.search(name))


def _is_named_like_numbers(words: list[str]) -> bool:
    """By what it is of: `user_age` and `time_on_site`, but not `age_group` or `time_zone`."""
    heads = [word for word, after in itertools.pairwise([*words, "of"]) if after in _LINKS]
    is_measure = any(word in _MEASURES or _TIMES.fullmatch(word) for word in heads)
    return "id" not in words and (is_measure or bool(_COUNTS.intersection(words)))


def guess_kind(name: str, column: pd.Series, clicks: np.ndarray | None) -> Guess:
    if isinstance(column.dtype, pd.CategoricalDtype) or _ID_NAME.search(name):
        return _ID
    numbers, bad = cells.try_numbers(column)
    is_number = ~bad & ~np.isnan(numbers)
    values = numbers[is_number]
    if not len(values):
        return _ID
    # Stray words and failed sums do not make numbers into ids: they are errors to report.
    strays = cells.as_text(column[bad]).str.strip()
    strays = strays[~strays.str.fullmatch(_FAILED_NUMBER).astype(bool)]
    has_words = len(values) <= _MOSTLY * (len(values) + len(strays))
    are_codes = strays.nunique() > _FEW_WORDS or strays.str.contains(r"\d").any()
    if has_words and (are_codes or len(np.unique(values)) <= _FEW_VALUES):
        return _ID
    if len(strays) > len(values) / 2:
        return _PERHAPS_ID
    if (values % 1 != 0).any():
        return _NUMBER
    if column.dtype.kind not in "biuf" and cells.as_text(column).str.match(r"0\d").any():
        return _ID
    guess = _of_integers(name, values, None if clicks is None else clicks[is_number])
    return _PERHAPS_ID if has_words and guess.kind == "number" else guess


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _of_integers(name: str, values: np.ndarray, clicks: np.ndarray | None) -> Guess:
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_named_like_ids(name) or len(distinct) <= 2 or _are_calendar_hours(distinct):
        return _ID
    if _is_named_like_numbers(_words(name)):
        return _NUMBER
    if len(distinct) <= _FEW_VALUES:
        return _NUMBER if _drifts(values) else _ID
    if np.median(np.abs(values)) >= 2**24:
        return _ID
    thinning = _rank_correlation(distinct[1:], np.diff(distinct))  # Large amounts lie far apart.
    if len(distinct) > len(values) / 2 or _is_smooth(counts):
        if clicks is not None and _neighbours_disagree(np.bincount(places, clicks), counts):
            return _ID
        return _PERHAPS_NUMBER if _is_even(values) else _NUMBER
    if np.mean(distinct % 5 == 0) > 0.3 + 1.2 / np.sqrt(len(distinct)):  # By chance it is 0.2.
        return _PERHAPS_NUMBER  # People choose round amounts, but also codes like 100 and 200.
    is_sparse = len(distinct) < np.ptp(distinct) / 5
    is_often_zero = is_sparse and np.mean(values == 0) > 0.3
    if is_often_zero and thinning > 0.3:
        return _NUMBER
    return _PERHAPS_ID if is_often_zero or (is_sparse and thinning > 0.6) else _ID


def _are_calendar_hours(distinct: np.ndarray) -> bool:
    """Such as 14102518. As a number, every later hour would pass for the last that was seen."""
    form = {8: "%y%m%d%H", 10: "%Y%m%d%H"}.get(len(str(int(distinct[0]))))
    if not form or not 2 * 24 < len(distinct) < 24 * 1000:
        return False
    hours = pd.to_datetime(distinct.astype(np.int64).astype(str), format=form, errors="coerce")
    return not hours.hasnans and hours.max() - hours.min() < pd.Timedelta(days=1000)


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.nan_to_num(pd.DataFrame({0: one, 1: other}).corr("spearman")[0][1]))


def _drifts(values: np.ndarray) -> bool:
    """Whether they grow along the data, as an age in days does. Tomorrow's would be new ids."""
    is_mixed = np.mean(np.diff(values) != 0) > 0.1  # Or the data is just sorted by them.
    return (
        len(values) >= 200 and is_mixed and _rank_correlation(np.arange(len(values)), values) > 0.5
    )


def _is_smooth(counts: np.ndarray) -> bool:
    """Whether neighbouring values are about equally common, as quantities are and ids are not."""
    roots = np.sqrt(counts)  # The sampling noise of a count's root is the same at any size.
    roughness = np.abs(roots[1:-1] - (roots[:-2] + roots[2:]) / 2)
    busy = np.argsort(-counts[1:-1], kind="stable")[: max(len(roughness) // 4, _FEW_VALUES)]
    return bool(np.median(roughness[busy] / roots[1:-1][busy]) < 0.25)


def _is_even(values: np.ndarray) -> bool:
    """Whether they fill their range evenly, as numbered things do."""
    shares = np.linspace(0.1, 0.9, 9)
    gaps = (np.quantile(values, shares) - values.min()) / np.ptp(values) - shares
    return bool(np.abs(gaps).max() < 0.05)


def _neighbours_disagree(clicks: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the click rates of neighbouring values differ by more than chance, as ids' do."""
    pooled = (clicks[1:] + clicks[:-1]) / (both := counts[1:] + counts[:-1])
    noise = pooled * (1 - pooled) * (1 / counts[1:] + 1 / counts[:-1]) * both / (both - 1)
    used = (noise > 0) & (np.minimum(counts[1:], counts[:-1]) >= 3)
    if used.sum() < _FEW_VALUES:
        return False
    # Each is 1 on average by chance. The cap keeps a few real steps from deciding.
    ratios = np.minimum(np.diff(clicks / counts)[used] ** 2 / noise[used], 6)
    return bool(ratios.mean() > 1.1 + 6 / np.sqrt(used.sum()))
