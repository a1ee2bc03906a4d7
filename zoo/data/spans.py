"""Tags in any of the usual schemes, and the spans that they mark."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

OUTSIDE, PLACES = "O", "BIES"  # Ours: begins, inside, ends, single.
_AS_OURS = str.maketrans("MLU", "IES")
_PREFIXED = re.compile(r"(?P<place>[BIMESLU])(?:[-_](?P<type>\S+))?")
_SUFFIXED = re.compile(r"(?:(?P<type>\S+)[-_])?(?P<place>[BIMESLU])")


class Span(NamedTuple):
    start: int
    end: int  # Past its last token.
    type: str


def read_tags(tags: Iterable[str], suffix_first: bool) -> dict[str, tuple[str, str] | None]:
    """Each tag's place and type, or None for what is no tag. All are read from the same side."""

    def read(tag: str, pattern: re.Pattern[str]) -> tuple[str, str] | None:
        if tag in (OUTSIDE, "O-B", "O-I"):
            return OUTSIDE, ""
        match = pattern.fullmatch(tag)
        return match and (match["place"].translate(_AS_OURS), match["type"] or "word")

    distinct = set(tags)
    patterns = (_SUFFIXED, _PREFIXED) if suffix_first else (_PREFIXED, _SUFFIXED)
    readings = [{tag: read(tag, pattern) for tag in distinct} for pattern in patterns]
    return max(readings, key=lambda found: sum(map(bool, found.values())))


def spans_of(tags: Sequence[tuple[str, str]]) -> list[Span]:
    """By conlleval's rules, under which a tag that cannot go on with a span starts one."""
    spans, is_open = list[Span](), False
    for at, (place, kind) in enumerate(tags):
        if is_open and place in "IE" and spans[-1].type == kind:
            spans[-1] = spans[-1]._replace(end=at + 1)
        elif place != OUTSIDE:
            spans.append(Span(at, at + 1, kind))
        is_open = place in "BI"
    return spans


def tag_names(types: Sequence[str]) -> list[str]:
    """In the order that numbers them."""
    return [OUTSIDE, *(f"{place}-{kind}" for kind in types for place in PLACES)]


def tags_of(spans: Sequence[Span], length: int) -> list[str]:
    tags = [OUTSIDE] * length
    for start, end, kind in spans:
        places = "S" if end - start == 1 else f"B{'I' * (end - start - 2)}E"
        tags[start:end] = [f"{place}-{kind}" for place in places]
    return tags


def spans_in(our_tags: Iterable[str]) -> list[Span]:
    return spans_of([(tag[0], tag[2:]) for tag in our_tags])
