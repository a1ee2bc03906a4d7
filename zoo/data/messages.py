"""A topic's messages as samples. The usual readers parse them, from a temporary file."""

import base64
import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.core.encoding import RAW, UTF8
from zoo.core.errors import InputError
from zoo.data.bad_rows import BadRow
from zoo.data.cells import BadCellsError
from zoo.data.formats.named_records import example_cells, framed
from zoo.data.inputs import Files
from zoo.data.kafka import Message
from zoo.data.label_rules import WithLabels
from zoo.data.schema import Schema
from zoo.data.source import Source
from zoo.data.units import Order

_NOT_TEXT = re.compile("[\0\x03-\x08\x0e-\x19\udc80-\udcff]")
_JUDGED = 200


def first_records(url: str, values: Sequence[bytes], files: Files) -> bytes:
    """A file that shows the messages' format, which no odd message among them can hide."""
    judged = values[:_JUDGED]
    are_examples = 2 * sum(bool(example_cells(one)) for one in judged) > len(judged)
    if files.format == "tfrecord" or (are_examples and not files.format):
        return framed([one for one in values if example_cells(one)] or values)
    lines = [_as_line(one, files.encoding, is_json=one.lstrip()[:1] == b"{") for one in values]
    if files.encoding != RAW:
        lines = [one for one in lines if not _NOT_TEXT.search(one.decode(errors="surrogateescape"))]
    if 2 * len(lines) < len(values):
        raise InputError(
            f"{url}: its messages are neither tf.Examples nor text in {files.encoding or UTF8}. "
            "Avro is not read; for other text, give the --encoding"
        )
    widths = [len(re.findall(rb"[\t,;]", line)) for line in lines]
    usual = widths.index(collections.Counter(widths).most_common(1)[0][0])
    return b"".join([lines.pop(usual), *lines])


def _as_line(value: bytes, encoding: str | None, *, is_json: bool) -> bytes:
    """In UTF-8. JSON may be spread over lines; in any other format, each line is a sample."""
    if encoding not in (None, UTF8, RAW):
        value = value.decode(str(encoding), "zoo.mark").encode(errors="surrogateescape")
    value = value.removeprefix(b"\xef\xbb\xbf").strip(b"\r\n")
    is_spread = is_json and not re.search(rb"\}\s*\n\s*\{", value)
    return (value.replace(b"\n", b" ") if is_spread else value) + b"\n"


class MessageReader:
    def __init__(self, url: str, first: Path, files: Files) -> None:
        """`first` holds `first_records`, and `files` says how they are to be read."""
        self._url, self._encoding, self._most_bad = url, files.encoding, files.max_bad_rows
        plain = {"encoding": RAW if files.encoding == RAW else UTF8, "max_bad_rows": 0}
        try:
            self.first = dataclasses.replace(files, paths=first, **plain).open()  # type: ignore[arg-type]
        except InputError as error:
            raise InputError(str(error).replace(str(first), url)) from None
        source: Source | None = self.first
        while source:
            source.name, source = url, getattr(source, "origin", None)

    def read(
        self, messages: Sequence[Message], schema: Schema
    ) -> tuple[Source | None, list[BadRow]]:
        """The samples of the good ones, if there are any; and the bad ones, by their offsets."""
        is_framed, bad = self.first.format_name == "tfrecord", list[BadRow]()
        while messages and len(bad) <= self._most_bad:
            source, ends = self._holding(messages)
            rows = source.bad_rows(schema, Order(), schema.texts)
            causes = {int(np.searchsorted(ends, row.line)): row.cause for row in rows}
            if not causes and isinstance(source, WithLabels):
                unlabelled = self._unlabelled(messages, range(len(messages)))
                causes = dict(itertools.islice(unlabelled, self._most_bad + 1))
            if not causes:
                is_empty = len(messages) < _JUDGED and not _has_samples(source, schema)
                return None if is_empty else source, bad
            for at, cause in causes.items():
                _, partition, offset, value = messages[at]
                text = base64.b64encode(value) if is_framed else value
                bad.append(BadRow(f"{self._url}, partition {partition}", offset, cause, text))
            messages = [one for at, one in enumerate(messages) if at not in causes]
        return None, bad

    def _holding(self, messages: Sequence[Message]) -> tuple[Any, np.ndarray]:
        """Their Source, and the line or record at which each ends."""
        if self.first.format_name == "tfrecord":
            records, sizes = framed([one.value for one in messages]), [1] * len(messages)
        else:
            is_json = self.first.format_name == "jsonl"
            lines = [_as_line(one.value, self._encoding, is_json=is_json) for one in messages]
            lines[0] = b"\n" + lines[0]  # Or its first bytes could pass for gzip's.
            records, sizes = b"".join(lines), [line.count(b"\n") for line in lines]
        return self.first.holding(records), np.cumsum(sizes)

    def _unlabelled(self, messages: Sequence[Message], some: range) -> Iterator[tuple[int, str]]:
        """Those that --label_from refuses. It knows no lines, so they are found by halving."""
        try:
            self._holding(messages[some.start : some.stop])[0].check_labels()
        except BadCellsError as error:
            if len(some) == 1:
                yield some.start, error.cause
                return
            for half in (some[: len(some) // 2], some[len(some) // 2 :]):
                yield from self._unlabelled(messages, half)


def _has_samples(source: Source, schema: Schema) -> bool:
    """A header or a comment is none."""
    window = source.first_window(schema)
    return window is not None and bool(window.size)
