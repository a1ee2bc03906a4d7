"""Changes a stored shard, checkpoint or delta, and reads it. Only an InputError may come of that.

The checksums are made right again, or little would get past them. Atheris drives this with
libFuzzer; the tests drive it with seeded bytes.
"""

import contextlib
import io
import json
import os
import shutil
import struct
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

STORED = Path(__file__).parents[1] / "tests/stored"
_ODD_VALUES = (None, -1, 0, 2**31, 2**70, 1.5, "", "../x", [], [[]], [-1], {}, {"0": 0}, True)


def patched(original: bytes, edits: bytes) -> bytes:
    """Each three bytes of `edits` are a place and its new value. A byte left over cuts the end."""
    changed = bytearray(original)
    for place, value in struct.iter_unpack("<HB", edits[: len(edits) // 3 * 3]):
        changed[place % len(changed)] = value
    return bytes(changed[: len(changed) * edits[-1] // 255] if len(edits) % 3 == 1 else changed)


def patched_json(original: bytes, edits: bytes) -> bytes:
    """Each three bytes choose a value anywhere in it, and what to put there."""
    root = json.loads(original)

    def places(node: Any) -> list[tuple[Any, Any]]:
        keys = (
            node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
        )
        return [place for key in keys for place in [(node, key), *places(node[key])]]

    for place, value in struct.iter_unpack("<HB", edits[: min(len(edits) // 3, 4) * 3]):
        if found := places(root):
            node, key = found[place % len(found)]
            node[key] = json.loads(json.dumps(_ODD_VALUES[value % len(_ODD_VALUES)]))
            if value > 230:
                del node[key]
    return json.dumps(root).encode()


def _patch_member(path: Path, choice: int, edits: bytes) -> None:
    import numpy as np

    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = list(members)[choice % len(members)]
    if name == "about.npy" and choice & 64:
        about = patched_json(np.load(io.BytesIO(members[name])).tobytes(), edits)
        np.save(stream := io.BytesIO(), np.frombuffer(about, np.uint8))
        members[name] = stream.getvalue()
    else:
        members[name] = patched(members[name], edits)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def shard(folder: Path, mode: int, edits: bytes) -> None:
    import tensorflow as tf

    from zoo.data.formats.shards import ShardSource

    whole, records = (STORED / "shard_v1.zoo").read_bytes(), []
    while whole:
        (size,) = struct.unpack_from("<Q", whole)
        records.append(whole[12 : 12 + size])
        whole = whole[size + 16 :]
    at, before = mode % 3, sum(map(len, records[:2]))
    records[at] = (patched_json if at != 1 and mode & 64 else patched)(records[at], edits)
    if at == 0:
        records[2] = json.dumps(
            json.loads(records[2]) | {"starts": [len(records[0]) + 16]}
        ).encode()
    records[3] = struct.pack(
        "<Q", struct.unpack("<Q", records[3])[0] + sum(map(len, records[:2])) - before
    )
    with tf.io.TFRecordWriter(str(folder / "part.zoo")) as writer:
        for record in records:
            writer.write(record)
    source = ShardSource([folder / "part.zoo"])
    source.sample(), source.estimate_samples()


def checkpoint(folder: Path, mode: int, edits: bytes) -> None:
    import zoo
    from zoo.artifacts.checkpoint import MANIFEST, _checksum

    name = "cluster_checkpoint_v2" if mode & 128 else "online_checkpoint_v1"
    copy = shutil.copytree(STORED / name, folder / "checkpoint")
    files = sorted(path for path in copy.rglob("*") if path.is_file())
    file = files[mode % 16 % len(files)]
    if file.name == MANIFEST:
        about = json.loads(patched_json(file.read_bytes(), edits))
        about.pop("checksum", None)
        file.write_text(json.dumps(about | {"checksum": _checksum(about)}))
    elif file.suffix == ".npz" and mode & 64:
        _patch_member(file, sum(edits), edits)
    else:
        file.write_bytes(patched(file.read_bytes(), edits))
    zoo.load_model(copy, store="flat").get_weights()


def delta(folder: Path, mode: int, edits: bytes) -> None:
    from zoo.artifacts.export import Export, merged

    copy = shutil.copytree(STORED / "served_v1/1", folder / "1")
    file = copy / ("assets.extra/export.json" if mode > 240 else "deltas/000001.npz")
    if mode & 128 or mode > 240:
        file.write_bytes((patched_json if mode > 240 else patched)(file.read_bytes(), edits))
    else:
        _patch_member(file, mode, edits)
    export = Export(copy)
    for dim, rows in (found.rows if (found := export.combined_deltas()) else {}).items():
        merged(next(export.base_chunks(dim)), rows)


TARGETS: dict[str, Callable[[Path, int, bytes], None]] = {
    "shard": shard,
    "checkpoint": checkpoint,
    "delta": delta,
}


def is_refused(target: str, folder: Path, data: bytes) -> bool:
    from zoo.core.errors import InputError

    folder.mkdir()
    try:
        with contextlib.suppress(InputError):
            TARGETS[target](folder, *data[:1] or [0], data[1:])
            return False
        return True
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    import atheris

    with atheris.instrument_imports(include=["zoo"], enable_loader_override=False):
        import zoo.artifacts.export
        import zoo.data.formats.shards
        import zoo.models.lr  # noqa: F401

    scratch = Path(os.environ["FUZZ_SCRATCH"], "files")
    atheris.Setup(sys.argv, lambda data: is_refused(os.environ["FUZZ_TARGET"], scratch, data))
    atheris.Fuzz()
