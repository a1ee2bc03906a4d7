"""LightGBM's ranking data, where FILE.query lists the sizes of FILE's groups."""

import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.core.errors import InputError
from zoo.data.formats.text_file import TextFile
from zoo.ops.library import kernels


def _beside(path: Path, suffix: str) -> Path | None:
    stems = (path.name, path.name.removesuffix(".gz"))
    names = [path.with_name(stem + suffix + packed) for stem in stems for packed in ("", ".gz")]
    return next(filter(Path.is_file, names), None)


def query_starts(files: Sequence[TextFile]) -> list[np.ndarray]:
    """For each file, the bytes at which its groups start; nothing if there are no query files."""
    for file in files:
        if weights := _beside(file.name, ".weight"):
            warnings.warn(f"{weights} is not read: every sample has a weight of 1", stacklevel=2)
    listings = [_beside(file.name, ".query") for file in files]
    if any(listings) and not all(listings):
        lacking = files[listings.index(None)].name
        raise InputError(f"{lacking} has no .query file beside it, though others do")
    return [_starts(file, path) for file, path in zip(files, listings, strict=True) if path]


def query_keys(file: TextFile, starts: np.ndarray) -> np.ndarray:
    """A group's number in the last nine digits, after a hash of the file.

    So groups stay apart even if their files are converted one by one.
    """
    digest = hashlib.blake2b(file.head() + starts.tobytes(), digest_size=4).digest()
    return int.from_bytes(digest, "little") * 10**9 + np.arange(1, len(starts) + 1)


def _starts(file: TextFile, listing: Path) -> np.ndarray:
    sizes = _sizes(listing)
    firsts, found = np.cumsum(sizes) - sizes, [np.zeros(0, np.int64)]
    samples, offset = 0, file.start
    for block in file.blocks():
        lines = kernels().zoo_sample_starts(block).numpy()
        begin, end = np.searchsorted(firsts, [samples, samples + len(lines)])
        found.append(offset + lines[firsts[begin:end] - samples])
        samples, offset = samples + len(lines), offset + len(block)
    if samples != sizes.sum():
        raise InputError(
            f"{listing}: its sizes add up to {sizes.sum():,}, but {file.name} has {samples:,} "
            "samples"
        )
    return np.concatenate(found)


def _sizes(listing: Path) -> np.ndarray:
    sizes = []
    lines = b"".join(TextFile(listing).blocks()).split(b"\n")
    for number, line in enumerate(map(bytes.strip, lines), 1):
        if line and not (line.isdigit() and len(line) < 12):
            shown = line[:40].decode(errors="replace")
            raise InputError(f"{listing}, line {number}: {shown!r} is not the size of a group")
        sizes.append(int(line or 0))
    return np.array([size for size in sizes if size], np.int64)
