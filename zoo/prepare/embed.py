"""`zoo data embed`: a vector for each row's text or picture.

Finished parts wait in OUTPUT.parts, each named by a hash of all that went into it. So a repeated
command does only the rest, and never takes a part that is out of date.
"""

import hashlib
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from zoo.core.errors import InputError, listed
from zoo.core.files import atomic, find_files, locked, place_of, remove
from zoo.core.settings import ID_RULE, Json
from zoo.data.csv_output import write_csv
from zoo.data.kept import read_by_id
from zoo.data.names import as_spelled
from zoo.prepare.content import ImageVectors, TextVectors
from zoo.prepare.settings import EmbedSettings
from zoo.vectors.files import is_word2vec, write_vectors

log = logging.getLogger(__name__)
_BATCHES_PER_PART = 16
Encoder = TextVectors | ImageVectors


def embed(settings: EmbedSettings) -> Json:
    source = settings.files(settings.input, settings.format, "bad_rows").open()
    columns = list(source.sample().columns)
    key, column = (
        as_spelled(one, columns) for one in (settings.id, settings.text or settings.image)
    )
    table = read_by_id(source, key, [column], ID_RULE, skips_empty=True)[1]
    rows = table[(table[key] != b"") & (table[column].map(bytes.strip) != b"")]
    folder, *others = {Path(str(path)).parent for path in find_files(settings.input)}
    if others and settings.image and not rows[column].map(lambda name: name[:1] == b"/").all():
        raise InputError("the tables lie in several folders; embed each, or give absolute paths")
    if is_word2vec(settings.output) and rows[key].map(lambda name: name.split() != [name]).any():
        raise InputError("word2vec's format cannot hold an id with a space; write .parquet")
    encoder = (
        TextVectors(settings.chosen_encoder)
        if settings.text
        else ImageVectors(settings.chosen_encoder, folder)
    )
    parts, report = (place_of(settings.output + end) for end in (".parts", ".unreadable.csv"))
    with locked(parts, f"another process is writing {settings.output}"):
        vectors, causes = _in_parts(encoder, rows[column].tolist(), parts, settings.chosen_encoder)
        is_read = np.array([not cause for cause in causes], bool)
        _report(rows[~is_read], key, column, [*filter(None, causes)], report)
        if not is_read.any():
            raise InputError(f"{source.name}: no row has an id and a readable {column!r}")
        write_vectors(settings.output, rows[key][is_read].tolist(), vectors)
    remove(parts)
    counts = {
        "vectors": len(vectors),
        "empty": len(table) - len(rows),
        "unreadable": len(rows) - len(vectors),
    }
    return {"output": settings.output, "width": vectors.shape[1], **counts}


def _in_parts(
    encoder: Encoder, cells: list[bytes], folder: Path, name: str
) -> tuple[np.ndarray, list[str]]:
    """The vectors of the readable cells, and for each cell why it is not."""
    size, vectors, causes = encoder.batch_size * _BATCHES_PER_PART, [], []
    if done := len([*folder.glob("*.npz")]):
        log.info("Resuming: %s has %d finished parts.", folder, done)
    with tqdm(total=len(cells), unit=" rows", disable=None, leave=False) as progress:
        for start in range(0, len(cells), size):
            some = cells[start : start + size]
            made_of = json.dumps(
                [name, encoder.config, [encoder.identity(one).hex() for one in some]]
            )
            path = folder / f"{hashlib.blake2b(made_of.encode(), digest_size=16).hexdigest()}.npz"
            if not path.exists():
                part = _encoded(encoder, some)
                with atomic(path) as temporary, temporary.open("wb") as stream:
                    np.savez(stream, **part)
            with np.load(path) as stored:
                vectors += [*stored["vectors"]]
                causes += stored["causes"].tolist()
            progress.update(len(some))
    return np.array(vectors, np.float32), causes


def _encoded(encoder: Encoder, cells: Sequence[bytes]) -> dict[str, Any]:
    inputs: list[Any] = []
    causes = [""] * len(cells)
    for at, cell in enumerate(cells):
        try:
            inputs.append(encoder.read(cell))
        except InputError as error:
            causes[at] = str(error) or "it cannot be read"
    batches = (
        inputs[at : at + encoder.batch_size] for at in range(0, len(inputs), encoder.batch_size)
    )
    return {"vectors": [one for batch in batches for one in encoder(batch)], "causes": causes}


def _report(rows: pd.DataFrame, key: str, column: str, causes: list[str], path: Path) -> None:
    path.unlink(missing_ok=True)
    if causes:
        found = {"id": rows[key].tolist(), "file": rows[column].tolist()}
        found["cause"] = [cause.encode(errors="replace") for cause in causes]
        write_csv(str(path), list(found), [found], numbers=[])
        names = listed((name.decode(errors="replace") for name in found["file"]), 5)
        log.warning(
            "warning: %d files cannot be read, and get no vector: %s. See %s",
            len(causes),
            names,
            path,
        )
