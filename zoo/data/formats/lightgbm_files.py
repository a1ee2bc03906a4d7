"""LightGBM's files beside FILE: FILE.query has its groups' sizes, and FILE.weight its weights."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from zoo.core.errors import InputError
from zoo.core.files import companions
from zoo.data.cells import NOT_A_WEIGHT
from zoo.data.formats.text_file import TextFile
from zoo.ops.library import kernels


def _beside(files: Sequence[TextFile], suffix: str) -> list[tuple[TextFile, Path]]:
    """Each with its own, or none if none has one."""
    found = {}
    for file in files:
        names = (name for name in companions(str(file.name)) if suffix in name[-10:])
        if path := next(filter(Path.is_file, map(Path, names)), None):
            found[file] = path
    for lacking in (file for file in files if found and file not in found):
        raise InputError(f"{lacking.name} has no {suffix} file beside it, though others do")
    return list(found.items())


def query_starts(files: Sequence[TextFile]) -> list[np.ndarray]:
    """For each file, the bytes at which its groups start; nothing if there are no query files."""
    return [_starts(*pair) for pair in _beside(files, ".query")]


def line_weights(files: Sequence[TextFile]) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each file, the bytes at which its samples start, and their weights; or nothing."""
    found = []
    for file, listing in _beside(files, ".weight"):
        starts, weights = np.concatenate([*_sample_starts(file)]), _weights(listing)
        if len(starts) != len(weights):
            raise InputError(
                f"{listing} has {len(weights):,} weights, but {file.name} has {len(starts):,} "
                "samples"
            )
        found.append((starts, weights))
    return found


def _weights(listing: Path) -> np.ndarray:
    found, first = [np.zeros(0, np.float32)], 1
    for block in TextFile(listing).blocks():
        lines = pd.Series(block.decode(errors="replace").split("\n"), dtype=object).str.strip()
        numbers = pd.to_numeric(filled := lines[lines != ""], errors="coerce")
        for at, text in filled[~numbers.between(0, np.finfo(np.float32).max)].items():
            raise InputError(f"{listing}, line {first + at}: {text[:40]!r} {NOT_A_WEIGHT}")
        found.append(numbers.to_numpy(np.float32))
        first += len(lines) - 1
    return np.concatenate(found)


def _sample_starts(file: TextFile) -> Iterator[np.ndarray]:
    yield np.zeros(0, np.int64)
    offset = file.start
    for block in file.blocks():
        yield offset + kernels().zoo_sample_starts(block).numpy()
        offset += len(block)


def query_keys(file: TextFile, starts: np.ndarray) -> np.ndarray:
    """A group's number in the last nine digits, after a hash of the file.

    So groups stay apart even if their files are converted one by one.
    """
    digest = hashlib.blake2b(file.head() + starts.tobytes(), digest_size=4).digest()
    return int.from_bytes(digest, "little") * 10**9 + np.arange(1, len(starts) + 1)


def _starts(file: TextFile, listing: Path) -> np.ndarray:
    sizes = _sizes(listing)
    firsts, found, samples = np.cumsum(sizes) - sizes, [], 0
    for lines in _sample_starts(file):
        begin, end = np.searchsorted(firsts, [samples, samples + len(lines)])
        found.append(lines[firsts[begin:end] - samples])
        samples += len(lines)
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
