"""An indexed corpus, in the layout of Megatron-LM. Numbers are little-endian and unaligned.

NAME.bin        the records' elements, end to end
NAME.idx        "MMIDIDX\\0\\0", u64 1, u8 element type, u64 records, u64 documents; then an int32
                length and an int64 byte offset for each record, and the int64 document bounds
NAME.vocab      line i spells element i
NAME.meta.json  our format's version, the vocabulary's fingerprint, and the checksums

Other tools write only the first two.
"""

import bisect
import functools
import hashlib
import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from zoo.core.errors import InputError
from zoo.core.files import CORPUS_SUFFIXES, PathLike, place_of
from zoo.core.settings import Json, check_version
from zoo.data.plain_text import line_not_utf8, not_utf8, open_text

VERSION = 1
MAGIC = b"MMIDIDX\0\0"
HEADER = struct.Struct("<9sQBQQ")
ELEMENT_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
AT_ONCE = 1 << 20  # Elements or records.


def corpus_files(path: PathLike) -> list[Path]:
    """All four, from the name of any of them or from what their names share."""
    name = str(place_of(path))
    stem = next((name.removesuffix(end) for end in CORPUS_SUFFIXES if name.endswith(end)), name)
    return [Path(stem + suffix) for suffix in CORPUS_SUFFIXES]


def fingerprint(tokens: list[bytes]) -> str:
    return hashlib.blake2b(b"\n".join(tokens), digest_size=16).hexdigest()


def checksums(path: Path, stretch: int) -> Iterator[int]:
    with path.open("rb") as stream:
        yield from map(zlib.crc32, iter(lambda: stream.read(stretch), b""))


class Corpus:
    """Opening one checks all of it, in bounded memory. Records are numbered from 1, like lines."""

    def __init__(self, path: PathLike, vocabulary: PathLike | None = None) -> None:
        self.index, self.data, own_vocabulary, self._sidecar = corpus_files(path)
        for file in (self.index, self.data):
            if not file.is_file():
                raise InputError(f"{file}: no such file; a corpus is an .idx and a .bin")
        self._read_header()
        self.size, self.longest = self._check_index()
        self._meta = self._read_sidecar()
        self._vocabulary = vocabulary or (
            own_vocabulary if self._meta or own_vocabulary.exists() else None
        )
        self.tokens = read_vocabulary(self._vocabulary) if self._vocabulary else None
        self._check_sums()
        self.counts = self._count() if self.tokens is not None else None

    def elements(self) -> Iterator[tuple[int, np.ndarray]]:
        """Stretches of the data, each with the place of its first element."""
        at_once = max(AT_ONCE, len(self.tokens or ()))
        for start in range(0, self.size, at_once):
            yield start, np.fromfile(self.data, self.dtype, at_once, offset=start * self._width)

    def lengths(self) -> Iterator[np.ndarray]:
        for first in range(0, self.records, AT_ONCE):
            count = min(AT_ONCE, self.records - first)
            yield np.fromfile(self.index, "<i4", count, offset=HEADER.size + 4 * first)

    def record_at(self, element: int) -> int:
        return bisect.bisect_right(self._offsets, element * self._width)

    @functools.cached_property
    def _offsets(self) -> Any:
        return np.memmap(self.index, "<i8", "r", HEADER.size + 4 * self.records, (self.records,))

    def _read_header(self) -> None:
        with self.index.open("rb") as stream:
            head = stream.read(HEADER.size)
        if len(head) < HEADER.size or not head.startswith(MAGIC):
            raise InputError(f"{self.index} is not a corpus's index: those start with MMIDIDX")
        _, version, kind, self.records, documents = HEADER.unpack(head)
        check_version(self.index, version, 1)
        if kind not in ELEMENT_TYPES:
            raise InputError(f"{self.index}: element type {kind} is not one of the integer types")
        self.dtype = np.dtype(ELEMENT_TYPES[kind])
        self._width = self.dtype.itemsize
        if self.index.stat().st_size < HEADER.size + 12 * self.records + 8 * documents:
            raise InputError(f"{self.index} is cut short: it should list {self.records:,} records")

    def _check_index(self) -> tuple[int, int]:
        """The number of elements, and the longest record's."""
        held, end, first, longest = self.data.stat().st_size, 0, 0, 0
        for lengths in self.lengths():
            at = HEADER.size + 4 * self.records + 8 * first
            offsets = np.fromfile(self.index, "<i8", len(lengths), offset=at)
            ends = end + np.cumsum(lengths, dtype=np.int64) * self._width
            if (bad := (lengths < 0) | (offsets != np.r_[end, ends[:-1]])).any():
                cause = "its length and offset do not follow on from the last; the index is damaged"
                self._refuse(self.index, first + int(np.argmax(bad)) + 1, cause)
            if ends[-1] > held:
                cause = f"the file ends at byte {held:,}; it is truncated, or the index is stale"
                self._refuse(self.data, first + int(np.argmax(ends > held)) + 1, cause)
            end, first, longest = int(ends[-1]), first + len(lengths), max(longest, lengths.max())
        if held > end:
            cause = f"the index ends here, but {held - end:,} more bytes follow; the index is stale"
            self._refuse(self.data, self.records, cause)
        return end // self._width, int(longest)

    def _read_sidecar(self) -> Json:
        if not self._sidecar.exists():
            return {}
        try:
            meta = json.loads(self._sidecar.read_bytes())
            check_version(self._sidecar, meta["version"], VERSION)
            if not (meta["stretch"] > 0 and meta["vocabulary"] and len(meta["idx"] + meta["bin"])):
                raise ValueError("a field is empty")
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self._sidecar} is damaged ({error})") from None
        return meta

    def _check_sums(self) -> None:
        if not self._meta:
            return
        stretch = self._meta["stretch"]

        def first_wrong(path: Path, stored: list[int]) -> int | None:
            found = [*checksums(path, stretch), None]
            pairs = enumerate(zip(found, [*stored, None], strict=False))
            return next((at * stretch for at, (ours, theirs) in pairs if ours != theirs), None)

        if (byte := first_wrong(self.index, self._meta["idx"])) is not None:
            record = min(max(byte - HEADER.size, 0) // 4 + 1, self.records)
            cause = "from here on the index has a wrong checksum; it is stale or damaged"
            self._refuse(self.index, record, cause)
        if (byte := first_wrong(self.data, self._meta["bin"])) is not None:
            first, last = (self.record_at(at // self._width) for at in (byte, byte + stretch - 1))
            cause = f"a wrong checksum from here to record {last:,}; the data has been changed"
            self._refuse(self.data, first, cause)

    def _count(self) -> np.ndarray:
        assert self.tokens is not None
        size = len(self.tokens)
        is_foreign = self._meta and fingerprint(self.tokens) != self._meta["vocabulary"]
        foreign = f"{self._vocabulary} is not the vocabulary that this corpus was encoded with"
        counts = np.zeros(size, np.int64)
        for start, values in self.elements():
            if (bad := (values < 0) | (values >= size)).any():
                at = int(np.argmax(bad))
                cause = f"the value {values[at]} is outside the {size:,} tokens; "
                cause += foreign if is_foreign else f"is {self._vocabulary} the right vocabulary?"
                self._refuse(self.data, self.record_at(start + at), cause)
            counts += np.bincount(values, minlength=size)
        if is_foreign:
            self._refuse(self.data, 1, f"the fingerprints differ: {foreign}")
        if size - 1 > np.iinfo(self.dtype).max:
            raise InputError(
                f"{self.data}: {self.dtype.name} cannot hold the {size:,} tokens of "
                f"{self._vocabulary}. It is another corpus's, or the values have wrapped round"
            )
        return counts

    def _refuse(self, path: Path, record: int, cause: str) -> NoReturn:
        raise InputError(f"{path}, record {record:,}: {cause}")


def read_vocabulary(path: PathLike) -> list[bytes]:
    """A token on each line, or JSON from each token to its number."""
    with open_text(path) as stream:
        text = stream.read()
    if line := line_not_utf8(text):
        raise not_utf8(path, line)
    if not str(path).endswith(".json"):
        return text.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n") if text else []
    try:
        numbers = json.loads(text)
        tokens = sorted(numbers, key=numbers.get)
        if [numbers[token] for token in tokens] == list(range(len(tokens))):
            return [token.replace("\n", "\\n").encode() for token in tokens]
    except (ValueError, TypeError, AttributeError):
        pass
    raise InputError(f"{path}: expected JSON that maps the tokens to the numbers 0, 1, 2...")
