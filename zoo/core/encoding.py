"""The encoding of users' text files: `--encoding`, or else a detected one."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from zoo.core.errors import InputError

UTF8 = "utf-8"
RAW = "bytes"  # No decoding and no check, for models that were trained on undecoded text.
BAD_BYTE = "it has a byte that is not text in this encoding; give the --encoding"  # As in C++.
_WIDE_START = rb"\xff\xfe|(\0\0)?\xfe\xff|\0?([\t-~]\0){4}"
_given = ContextVar[str | None]("encoding", default=None)

# What cannot be decoded becomes the byte 0xFF, for the reader to report with its line.
codecs.register_error("zoo.mark", lambda error: ("\udcff", error.end))


def checked_encoding(name: str | None) -> str | None:
    """Python's own name for it."""
    if name in (None, RAW):
        return name
    try:
        "".encode(name)
    except LookupError:
        raise InputError(f"no encoding {name!r}; try utf-8, gbk, shift_jis or cp1252") from None
    return codecs.lookup(name).name.removesuffix("-sig")


@contextmanager
def text_encoding(name: str | None) -> Iterator[None]:
    """Text files that are opened inside are read in this encoding. None detects each one's."""
    before = _given.set(checked_encoding(name))
    try:
        yield
    finally:
        _given.reset(before)


def encoding_of(start: bytes) -> str:
    """Of the file that starts so. UTF-8 with a few bad bytes stays UTF-8, and they are reported."""
    if given := _given.get():
        return given
    text = codecs.getincrementaldecoder(UTF8)("replace").decode(start)
    is_wide = re.match(_WIDE_START, start)
    if not is_wide and 2 * text.count("\ufffd") <= len(text) - len(text.encode("ascii", "ignore")):
        return UTF8
    from charset_normalizer import from_bytes

    known = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"] if is_wide else ["cp1252"]
    # At the usual threshold, a table's digits and delimiters count as noise.
    found = from_bytes(start, cp_isolation=known, threshold=100 if is_wide else 1).best()
    return codecs.lookup(found.encoding).name if found else UTF8
