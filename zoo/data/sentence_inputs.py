"""From whatever a user passes to a tagger to a Source."""

import dataclasses
import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from zoo.core.encoding import text_encoding
from zoo.core.errors import InputError
from zoo.core.files import find_files
from zoo.data.formats.detection import detect_format, evident_format
from zoo.data.formats.tagged import TAGS, TEXT, TOKENS, Sentence, TaggedSource
from zoo.data.frame import FrameSource, as_frame
from zoo.data.inputs import TAGGED_FORMATS, Files, open_source
from zoo.data.plain_text import Head
from zoo.data.source import Source, require_columns


def open_tagged(data: object) -> TaggedSource:
    """Files, or a DataFrame with lists of `tokens` and of `tags`."""
    source = open_source(data)
    if isinstance(source, TaggedSource):
        return source
    if type(source) is not FrameSource:
        raise InputError(
            f"{source.name} does not look like tagged sentences; give its --format: "
            f"{', '.join(TAGGED_FORMATS)}"
        )
    frame = source.frame
    require_columns([TOKENS, TAGS], list(frame.columns))
    rows = zip(frame.index, frame[TOKENS], frame[TAGS], strict=True)
    sentences = (
        Sentence(
            source.name,
            row,
            list(map(str, tokens)),
            tags.split() if isinstance(tags, str) else list(map(str, tags)),
        )
        for row, tokens, tags in rows
    )
    return TaggedSource(source.name, sentences)


def open_texts(data: object) -> Source:
    """Strings are the texts themselves. A file has one on each line, or a `text` column."""
    if isinstance(data, str) or (
        isinstance(data, list | tuple | pd.Series) and all(isinstance(one, str) for one in data)
    ):
        return FrameSource({TEXT: [data] if isinstance(data, str) else list(data)})
    if isinstance(data, pd.DataFrame | Mapping) and TEXT not in data:
        raise InputError(
            f"the texts must be in a column `text`; there are {list(as_frame(data))[:8]}"
        )
    files = Files(data) if isinstance(data, Path) else data
    if isinstance(files, Files) and not files.format:
        first = find_files(files.paths)[0]
        with text_encoding(files.encoding):
            is_table = evident_format(first) or re.search(
                r"(^|[,;\t\"])text([,;\t\"]|\r?$)", Head(first).text.partition("\n")[0], re.I
            )
            if not is_table and detect_format(first) not in TAGGED_FORMATS:
                files = dataclasses.replace(files, format="lines")
    return open_source(files)
