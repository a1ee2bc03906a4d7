import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import zoo
from tests.support import as_rows, every_kind, read
from zoo.core.files import find_files

IDS = zoo.Schema([zoo.Feature("id"), zoo.Feature("dt")], ["y"])


@pytest.fixture
def spark_folder(tmp_path):
    root = tmp_path / "logs"
    for number, day in enumerate(["7", "8", "__HIVE_DEFAULT_PARTITION__"]):
        (root / f"dt={day}").mkdir(parents=True)
        table = pa.table({"id": [2**53 + number, None], "y": [True, False]})
        pq.write_table(table, root / f"dt={day}/part-0.snappy.parquet")
        (root / f"dt={day}/.part-0.snappy.parquet.crc").write_text("crc")
    pq.write_table(table[:0], root / "dt=7/part-1.snappy.parquet")
    (root / "_temporary/0").mkdir(parents=True)
    (root / "_temporary/0/part-9.parquet").write_text("half written")
    (root / "_SUCCESS").touch()
    return root


SPARK_ROWS = [
    {"id": ids, "dt": day, "y": label}
    for number, day in enumerate([[7], [8], []])
    for ids, label in (([2**53 + number], 1), ([], 0))
]


def test_flat_parquet_reads_as_the_dataframe_does(tmp_path):
    frame, schema = every_kind()
    frame.astype({"user": "category"}).to_parquet(tmp_path / "a.parquet", row_group_size=30)
    expected = as_rows(read(frame, schema), schema)
    assert as_rows(read(tmp_path, schema, 64), schema) == expected
    shuffled = as_rows(read(tmp_path, schema, shuffle=True), schema)
    assert sorted(map(repr, shuffled)) == sorted(map(repr, expected))
    assert zoo.Schema.infer(tmp_path, ignore="strength") == zoo.Schema.infer(
        frame, ignore="strength"
    )


def test_a_row_per_user_with_a_list_of_samples(tmp_path):
    users = {
        "user_id": [1, 2, 3, 4],
        "seen": [[5, 6], [7], None, []],
        "samples": [[{"ad": 8, "y": 1}, {"ad": None, "y": 0}], [], [{"ad": 9, "y": 0}], None],
    }
    pq.write_table(pa.table(users), tmp_path / "a.parquet")
    schema = zoo.Schema.infer(tmp_path, group="user_id")
    assert [feature.table for feature in schema.features] == ["user", "user", "main"]
    (batch,) = read(tmp_path, schema)
    assert int(batch.tables[1].num_rows) == 2
    assert batch.groups.numpy().tolist() == [1, 1, 3]
    assert as_rows([batch], schema) == [
        {"user_id": [1], "seen": [5, 6], "ad": [8], "y": 1},
        {"user_id": [1], "seen": [5, 6], "ad": [], "y": 0},
        {"user_id": [3], "seen": [], "ad": [9], "y": 0},
    ]


def test_sparks_folders(spark_folder):
    for data in (spark_folder, f"{spark_folder}/**/*.parquet"):
        assert as_rows(read(data, IDS), IDS) == SPARK_ROWS


def test_sparks_folders_on_s3(spark_folder, s3):
    s3.put_folder("logs", spark_folder)
    for data in ("s3://bucket/logs/", "s3a://bucket/logs/dt=*", "s3://bucket/logs/**/*.parquet"):
        assert as_rows(read(data, IDS), IDS) == SPARK_ROWS
    with pytest.raises(zoo.InputError, match="s3://bucket/nothing: no data files"):
        find_files("s3://bucket/nothing")


def test_a_bad_cell_or_file_is_named(tmp_path):
    frame = pd.DataFrame({"id": 1, "dt": 1, "y": np.zeros(100)})
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=30)
    frame.loc[64, "y"] = 2
    frame.to_parquet(tmp_path / "b.parquet", row_group_size=30)
    with pytest.raises(
        zoo.InputError, match=r"b\.parquet: row 65, column 'y': 2\.0 is not a label"
    ):
        read(tmp_path, IDS, shuffle=True)
    (tmp_path / "b.parquet").write_bytes((tmp_path / "b.parquet").read_bytes()[:-9])
    with pytest.raises(zoo.InputError, match=r"b\.parquet: damaged"):
        read(tmp_path, IDS)


def test_a_history_of_records_is_not_taken_for_samples(cli, tmp_path):
    columns = {"id": [1, 2], "dt": [1, 1], "y": [0, 1], "seen": [[{"click": 1}] * 2] * 2}
    pq.write_table(pa.table(columns | {"more": columns["seen"]}), path := tmp_path / "a")
    assert [row["id"] for row in as_rows(read(path, IDS), IDS)] == [[1], [2]]
    with pytest.raises(zoo.InputError, match="the label is not among them"):
        zoo.Schema.infer(path)
    cli("lr train", train=path, ignore="seen,more", model_dir=tmp_path / "run")
    pq.write_table(pq.read_table(path).drop_columns("y"), path)
    assert len(cli("lr predict", model_dir=tmp_path / "run", data=path).out.split()) == 1 + 2


def test_text_as_polars_writes_it_beside_the_usual(tmp_path):
    for name, kind in (("a", pa.string_view()), ("b", pa.string())):
        pq.write_table(
            pa.table({"id": pa.array(["7"], kind), "dt": [1], "y": [0]}), tmp_path / name
        )
    assert zoo.Schema.infer(tmp_path)["id"].kind == "id"
    assert [row["id"] for row in as_rows(read(tmp_path, IDS, shuffle=True), IDS)] == [[7], [7]]


def test_markers_and_parts_of_no_bytes_are_passed_over(spark_folder):
    (spark_folder / "dt=7_$folder$").touch()
    (spark_folder / "dt=7/part-2.parquet").touch()
    with pytest.warns(UserWarning, match=r"0 bytes.*part-2"):
        assert as_rows(read(spark_folder, IDS), IDS) == SPARK_ROWS


def test_a_partition_that_is_named_is_no_feature_unless_asked_for(spark_folder):
    def names(data, **choice):
        return [feature.name for feature in zoo.Schema.infer(data, **choice).features]

    assert names(f"{spark_folder}/dt=[78]") == ["id", "dt"]
    days = [(spark_folder / f"dt={n}").rename(spark_folder / f"dt=2024-03-0{n}") for n in (7, 8)]
    assert names(days[1]) == names(days) == names(f"{spark_folder}/dt=2*") == ["id"]
    assert names(spark_folder) == names(days[1], features=["id", "dt"]) == ["id", "dt"]


@pytest.fixture
def delta_table(tmp_path):
    """Written, overwritten, and then appended to by a job that did not commit."""
    (tmp_path / "t/_delta_log").mkdir(parents=True)
    (tmp_path / "t/dt=a b").mkdir()
    for number in range(3):
        pq.write_table(
            pa.table({"id": [number], "y": [1]}), tmp_path / f"t/dt=a b/{number}.parquet"
        )
    first, second = ({"path": f"dt=a%20b/{number}.parquet"} for number in range(2))
    commit(tmp_path / "t", 0, {"metaData": {"configuration": {}}}, {"add": first})
    commit(tmp_path / "t", 1, {"add": second}, {"remove": first})
    return tmp_path / "t"


def commit(table, version, *actions):
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_a_delta_table_gives_its_current_rows(delta_table):
    def ids(data):
        return [row["id"] for row in as_rows(read(data, IDS), IDS)]

    assert ids(delta_table) == ids(delta_table / "dt=a b") == ids(f"{delta_table}/*/*") == [[1]]
    delta_table = delta_table.rename(delta_table.with_name("env=prod"))
    (link := delta_table.parent / "links/dt=x").parent.mkdir()
    link.symlink_to(delta_table / "dt=a b")
    assert ids(delta_table) == ids(link) == [[1]]
    actions = pa.table(
        {"add": [{"path": "dt=a%20b/1.parquet"}, None], "remove": [None, {"path": "x"}]}
    )
    pq.write_table(actions, delta_table / f"_delta_log/{1:020}.checkpoint.parquet")
    (delta_table / f"_delta_log/{0:020}.json").unlink()
    commit(delta_table, 2, {"add": {"path": "dt=a%20b/2.parquet"}})
    assert ids(delta_table) == [[1], [2]]


@pytest.mark.parametrize(
    ("version", "action", "cause"),
    [
        (2, {"add": {"path": "a", "deletionVector": {"cardinality": 1}}}, "deletion vectors"),
        (2, {"metaData": {"configuration": {"delta.columnMapping.mode": "id"}}}, "column mapping"),
        (2, {"add": {"path": "lost.parquet"}}, "lost.parquet is missing"),
        (3, {}, "lacks version 2"),
    ],
)
def test_a_delta_table_that_cannot_be_read_rightly_is_refused(version, action, cause, delta_table):
    commit(delta_table, version, action)
    with pytest.raises(zoo.InputError, match=cause):
        read(delta_table, IDS)
