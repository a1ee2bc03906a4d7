"""Spark's vectors and maps, in a file that pyspark 3.5 wrote; and Delta tables."""

import json
import struct
import zlib
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import zoo
from tests.support import as_rows, read
from zoo.data.cells import to_ids

WRITTEN = Path(__file__).with_name("stored") / "spark/vectors_and_maps.parquet"
IDS = zoo.Schema([zoo.Feature("id"), zoo.Feature("dt")], ["y"])


def columns(data, schema):
    return pd.DataFrame(as_rows(read(data, schema), schema)).to_dict("list")


def ids(*texts):
    return to_ids(pd.Series(texts, dtype=object))[0].tolist()


def test_vectors_and_maps():
    schema = zoo.Schema.infer(WRITTEN)
    assert columns(WRITTEN, schema) == {
        "label": [1, 0, 1],
        "user": [ids("a"), [], ids("b")],
        "item": [[7], [], [2**53 + 1]],
        "seen": [[3, 4], [], []],
        "dense": [[0.5, 2], [1.5, 0], [None, None]],
        "sparse": [[3, 900], [], []],
        "sparse_weights": [[1, 0.25], [], []],
        "mixed": [[0, 2], [1], []],
        "mixed_weights": [[1, 4], [8], []],
        "tags": [ids("x", "y"), [], []],
        "tags_weights": [[0.5, 2], [], []],
        "context": [ids("os=ios"), ids("os=android", "lang=de"), []],
    }
    dense = schema.with_feature("mixed", kind="vector", length=3)
    assert columns(WRITTEN, dense)["mixed"] == [[1, 0, 4], [0, 8, 0], [None] * 3]
    with pytest.raises(zoo.InputError, match="'tags' has values, which would be lost"):
        read(WRITTEN, schema.with_feature("tags", weights=None))


def test_a_table_that_deltalake_has_changed(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    table = pa.table({"id": range(6), "dt": [1, 1, 1, 2, 2, 2], "y": [0, 1] * 3})
    deltalake.write_deltalake(tmp_path, table, partition_by="dt")
    deltalake.DeltaTable(tmp_path).delete("id = 4")
    deltalake.DeltaTable(tmp_path).create_checkpoint()
    deltalake.DeltaTable(tmp_path).update({"id": "9"}, predicate="id = 0")
    assert sorted(columns(tmp_path, IDS)["id"]) == [[1], [2], [3], [5], [9]]


def test_a_table_below_a_partition_and_one_that_is_followed(tmp_path, s3, cli):
    deltalake, table = pytest.importorskip("deltalake"), tmp_path / "lake/dt=1"
    for first in (0, 2):
        rows = pa.table({"id": [first, first + 1], "y": [0, 1]})
        deltalake.write_deltalake(table, rows, mode="overwrite")
    s3.put_folder("below", table.parent)
    assert columns("s3://bucket/below", IDS)["id"] == [[2], [3]]
    flags = {"model_dir": tmp_path / "run", "idle_seconds": 0, "settle_seconds": 0, "label": "y"}
    assert "does not read the log" in cli("lr train --follow", train=table, **flags).err


def test_deletion_vectors_and_column_mapping(tmp_path, s3):
    """The table is laid out by hand, as Delta's protocol has it."""
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "Xy").mkdir()
    stored = pa.table({"col-0": range(10), "col-2": [0, 1] * 5, "col-dropped": [7] * 10})
    pq.write_table(stored, part := tmp_path / "Xy/a.parquet", row_group_size=4)
    # A Roaring bitmap of one container, with the rows 1, 4 and 5.
    bitmap = struct.pack("<IQIIIHHI3H", 1681511377, 1, 0, 12346, 1, 0, 2, 16, 1, 4, 5)
    framed = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (tmp_path / f"deletion_vector_{UUID(int=0)}.bin").write_bytes(framed)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 3}
    fields = [
        {
            "name": name,
            "type": "long",
            "nullable": True,
            "metadata": {
                "delta.columnMapping.id": at + 1,
                "delta.columnMapping.physicalName": f"col-{at}",
            },
        }
        for at, name in enumerate(["id", "dt", "y"])
    ]
    features = dict.fromkeys(
        ["readerFeatures", "writerFeatures"], ("deletionVectors", "columnMapping")
    )
    actions = {
        "protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features},
        "metaData": {
            "id": "t",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps({"type": "struct", "fields": fields}),
            "partitionColumns": ["dt"],
            "configuration": {
                "delta.columnMapping.mode": "name",
                "delta.columnMapping.maxColumnId": "4",
            },
        },
        "add": {
            "path": "Xy/a.parquet",
            "partitionValues": {"col-1": "8"},
            "size": part.stat().st_size,
            "modificationTime": 0,
            "dataChange": True,
            "stats": json.dumps({"numRecords": 10}),
            "deletionVector": vector,
        },
    }
    log = "\n".join(json.dumps({kind: one}) for kind, one in actions.items())
    (tmp_path / f"_delta_log/{0:020}.json").write_text(log)
    oracle = pa.table(pytest.importorskip("deltalake").DeltaTable(tmp_path).scan()).sort_by("id")
    assert oracle["id"].to_pylist() == [0, 2, 3, 6, 7, 8, 9]
    s3.put_folder("mapped", tmp_path)
    for data in (tmp_path, "s3://bucket/mapped"):
        assert columns(data, IDS) == columns(oracle.to_pandas(), IDS)
