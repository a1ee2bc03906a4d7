"""Files, DataFrames and datasets become the same batches; bad input is named."""

import gzip
import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import as_rows, every_kind, read, write_csv
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader

PLAIN = zoo.Schema([zoo.Feature("id"), zoo.Feature("x", "number")], ["y"])
NUMBERED = zoo.Schema([zoo.Feature("id")], ["y"])


def numbered_file(path, samples, width=200):
    """Sorted by label, and padded so that few samples make several units."""
    lines = [f"{i},{int(i >= samples / 2)},{'x' * width}\n" for i in range(samples)]
    text = "".join(["id,y,pad\n", *lines]).encode()
    path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)
    return path


def numbers_in(batches):
    return np.concatenate([batch.tables[0].lists.values for batch in batches])


def test_a_file_on_paper(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'\xef\xbb\xbfy,"x",id\r\nyes,1.5,"7"\r\n\r\n-1,NA,\r\n0,,-2')
    assert as_rows(read(tmp_path / "a.csv", PLAIN), PLAIN) == [
        {"id": [7], "x": [1.5], "y": 1},
        {"id": [], "x": [None], "y": 0},
        {"id": [-2], "x": [None], "y": 0},
    ]


def test_every_door_gives_the_same_samples(tmp_path):
    frame, schema = every_kind()
    expected = as_rows(read(frame, schema), schema)
    assert [row["seen"] for row in expected] == frame["seen"].tolist()
    assert [row["strength"] for row in expected] == frame["strength"].tolist()
    tensors = {
        name: tf.ragged.constant(c.tolist()) for name, c in frame.fillna({"user": ""}).items()
    }
    (tmp_path / "parts").mkdir()
    write_csv(frame[:70], tmp_path / "parts/0.csv")
    write_csv(frame[70:].iloc[:, ::-1], tmp_path / "parts/1.tsv.gz", sep="\t")
    (tmp_path / "parts/_SUCCESS").write_text("no data")
    for data in (
        write_csv(frame, tmp_path / "all.csv", quoting=1),
        tmp_path / "parts",
        tf.data.Dataset.from_tensor_slices(tensors),
        tf.data.Dataset.from_tensor_slices(tensors).ragged_batch(64),
    ):
        assert as_rows(read(data, schema, 64), schema) == expected


def test_cells_may_hold_line_breaks_and_quotes(tmp_path):
    frame = pd.DataFrame({"id": ['say "a",\nb', "c"] * 20_000, "x": 1, "y": [0, 1] * 20_000})
    batches = read(write_csv(frame, tmp_path / "a.csv"), PLAIN, shuffle=True)
    assert sorted(numbers_in(batches)) == sorted(numbers_in(read(frame, PLAIN)))


@pytest.mark.parametrize("name", ["sorted.csv", "sorted.csv.gz"])
def test_a_sorted_file_is_mixed_and_gives_each_sample_once(name, tmp_path):
    batches = read(numbered_file(tmp_path / name, 200_001), NUMBERED, shuffle=True)
    np.testing.assert_array_equal(np.sort(numbers_in(batches)), np.arange(200_001))
    assert all(0.35 < np.mean(batch.labels) < 0.65 for batch in batches)


def test_the_order_is_a_function_of_seed_and_epoch_and_resumes_anywhere(tmp_path):
    source = open_source(numbered_file(tmp_path / "a.csv", 200_000))
    reader = BatchReader(source, NUMBERED, 10_000)
    first, second = (numbers_in(reader.read(shuffle=True, seed=1)) for _ in range(2))
    assert (first != second).mean() > 0.99
    for done in (3, 7, 15):
        stopped, resumed = (BatchReader(source, NUMBERED, 10_000) for _ in range(2))
        batches = list(itertools.islice(stopped.read(shuffle=True, seed=1), done))
        resumed.position = stopped.position
        batches += resumed.read(shuffle=True, seed=1)
        np.testing.assert_array_equal(numbers_in(batches), first)
    assert stopped.position.unit > 0


def test_the_last_batch_is_neither_padded_nor_dropped(tmp_path):
    batches = read(numbered_file(tmp_path / "a.csv", 10), NUMBERED, 4)
    assert [int(batch.size) for batch in batches] == [4, 4, 2]
    assert numbers_in(batches).tolist() == list(range(10))


_SLOW_CONSUMER = """
import resource, sys, time, zoo
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader
for path in sys.argv[1:]:
    reader = BatchReader(open_source(path), zoo.Schema([zoo.Feature("id")], ["y"]), 20_000)
    for number, _ in enumerate(reader.read(shuffle=True)):
        time.sleep(2 * (number == 0))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""


@pytest.mark.slow
def test_memory_is_flat_behind_a_slow_consumer(tmp_path):
    small, large = tmp_path / "small.csv", tmp_path / "large.csv"
    for path, megabytes in ((small, 80), (large, 800)):
        with path.open("wb") as stream:
            stream.writelines([b"id,y\n", *[b"%s,1\n" % (b"x" * 47) * 20_000] * megabytes])
    output = subprocess.check_output([sys.executable, "-c", _SLOW_CONSUMER, small, large])
    large.unlink()
    before, after = map(int, output.split())
    assert after - before < 120


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,2", "expected 3 cells, found 2"),
        ("1,abc,0", "column 'x': 'abc' is not a finite number"),
        ("1,inf,0", "column 'x': 'inf' is not a finite number"),
        ("1,2,", "column 'y': '' is not a label"),
        ("1,2,3", "column 'y': '3' is not a label"),
        ('"1"x,2,0', "text follows the closing quote"),
    ],
)
def test_a_bad_row_is_named_by_file_line_and_cause(line, cause, suffix, tmp_path):
    text = ("id,x,y\n" + "1,2,0\n1,2,1\n" * 30_000 + f"{line}\n1,2,0\n").encode()
    path = tmp_path / f"bad.csv{suffix}"
    path.write_bytes(gzip.compress(text) if suffix else text)
    with pytest.raises(zoo.InputError) as error:
        read(path, PLAIN, 50_000, shuffle=True)
    assert str(error.value).startswith(f"{path}, line 60002: {cause}")


def test_a_cut_gzip_file_is_an_error(tmp_path):
    path = numbered_file(tmp_path / "a.csv.gz", 5000)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(zoo.InputError, match=r"a\.csv\.gz: the gzip file is cut short"):
        read(path, NUMBERED)


def test_a_misspelt_feature_is_named_with_the_nearest(clicks, clicks_csv):
    schema = zoo.Schema([zoo.Feature("usr_id")], ["click"])
    for data in (clicks, clicks_csv):
        with pytest.raises(zoo.InputError, match="no column 'usr_id'; did you mean 'user_id'"):
            read(data, schema)


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_criteo_with_and_without_kaggles_header(delimiter, tmp_path):
    row = ["1", "5", *[""] * 12, "12e45678", *["00000007"] * 25]
    header = ["Id", "Label", *(f"I{i}" for i in range(1, 14)), *(f"C{i}" for i in range(1, 27))]
    (tmp_path / "bare").write_text(delimiter.join(row))
    (tmp_path / "kaggle").write_text(f"{delimiter.join(header)}\n{delimiter.join(['9', *row])}")
    schema = zoo.Schema.infer(zoo.Files(tmp_path / "bare", "criteo"))
    (bare,), (kaggle,) = (
        as_rows(read(zoo.Files(tmp_path / name, "criteo"), schema), schema)
        for name in ("bare", "kaggle")
    )
    assert bare == kaggle
    assert (bare["label"], bare["I1"], bare["I2"]) == (1, [5], [None])
    assert bare["C2"] != [7]
