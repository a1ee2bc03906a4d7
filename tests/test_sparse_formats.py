"""LIBSVM, LETOR, LightGBM's query files, libffm and Vowpal Wabbit."""

import gzip

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

import zoo
from tests.support import as_rows, read
from zoo.data.formats import text
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader
from zoo.ops.ids import text_to_ids


@pytest.fixture
def files(tmp_path):
    def write(content, format, name="data.txt"):
        (tmp_path / name).write_bytes(content.encode())
        return zoo.Files(tmp_path / name, format)

    return write


def rows_of(data):
    schema = zoo.Schema.infer(data)
    return as_rows(read(data, schema), schema)


def kept(data, *columns):
    reader = BatchReader(open_source(data), zoo.Schema.infer(data), 100, columns)
    (batch,) = reader.read()
    return np.char.decode(batch.kept.numpy().astype(bytes)).tolist(), batch


@pytest.mark.parametrize(
    "name", ["libsvm/a9a.t.gz", "libsvm/farm_ads.test.gz", "mq2008/vali.txt.gz"]
)
def test_real_files_read_as_in_scikit_learn(name, real_data):
    matrix, labels, queries = load_svmlight_file(real_data / name, zero_based=True, query_id=True)
    matrix.eliminate_zeros()
    data = zoo.Files(real_data / name, "libsvm")
    (batch,) = read(data, zoo.Schema.infer(data), 10**6)
    ids, offsets, values = batch.tables[0].lists
    np.testing.assert_array_equal(ids, matrix.indices)
    np.testing.assert_array_equal(offsets, matrix.indptr)
    np.testing.assert_array_equal(values if len(values) else 1, matrix.data.astype(np.float32))
    np.testing.assert_array_equal(batch.labels[:, 0], np.maximum(labels, 0))
    np.testing.assert_array_equal(batch.groups, queries if len(queries) else 0)


def test_libsvm_as_people_write_it(files):
    lines = (
        "\ufeff# a title\r\n+1 qid:4 7:1\t0:.5 007:2e0 3:0 # doc: 9\r\n\r\n -1 qid:4\n1 qid:5 %d:1"
    )
    data = files(lines % (2**53 + 1), "letor")
    assert rows_of(data) == [
        {"features": [7, 0, 7], "features_weights": [1, 0.5, 2], "label": 1},
        {"features": [], "features_weights": [], "label": 0},
        {"features": [2**53 + 1], "features_weights": [1], "label": 1},
    ]
    assert kept(data, "qid", "comment")[0] == [["4", "doc: 9"], ["4", ""], ["5", ""]]


def test_indices_of_every_length(files):
    ids = [int("9876543210987654321"[:digits]) // 2 for digits in range(1, 20)]
    for format, line in (("libsvm", "1 {}:1\n"), ("vw", "1 | {}\n")):
        rows = rows_of(files("".join(map(line.format, ids * 2)), format))
        assert [row["features"] for row in rows] == [[id] for id in ids * 2]


def test_libffm(files):
    assert rows_of(files("1 0:5:1 2:9:0.5 0:6:1\n0 2:5:1\n", "libffm")) == [
        {"field_0": [5, 6], "field_2": [9], "field_2_weights": [0.5], "label": 1},
        {"field_0": [], "field_2": [5], "field_2_weights": [1], "label": 0},
    ]


def test_vw(files):
    data = files("1 2.5 'first|user:2 7 ann:0.25 | 3 |user 8\n-1 |ad 007\n-1 second| 4:0\n", "vw")
    ann, bond = text_to_ids(["ann", "007"]).numpy()
    nothing = {"features": [], "ns_ad": [], "ns_user": [], "ns_user_weights": [], "label": 0}
    assert rows_of(data) == [
        nothing
        | {"features": [3], "ns_user": [7, ann, 8], "ns_user_weights": [2, 0.5, 1], "label": 1},
        nothing | {"ns_ad": [bond]},
        nothing,
    ]
    tags, batch = kept(data, "tag", "ns_user")
    assert tags == [["first", "7 ann 8"], ["", ""], ["second", ""]]
    assert batch.weights.numpy().tolist() == [2.5, 1, 1]


@pytest.mark.parametrize(
    ("name", "format", "size"), [("rcv1.vw", "vw", 1000), ("criteo.ffm", "libffm", 200)]
)
def test_real_vw_and_libffm_files_lose_no_value(name, format, size, real_data):
    path = real_data / f"formats/{name}.gz"
    rows = rows_of(zoo.Files(path, format))
    for row, line in zip(rows, gzip.decompress(path.read_bytes()).splitlines(), strict=True):
        values = [float(word.rpartition(b":")[2]) for word in line.split() if b":" in word]
        found = [value for column in row if column.endswith("_weights") for value in row[column]]
        assert sorted(found) == pytest.approx(sorted(values))
    assert len(rows) == size


def test_query_files_give_the_groups_in_any_order_of_reading(files, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_PIECE_BYTES", 16)
    for name, sizes, first in (("a", "2\n3\n", 0), ("b", "1\r\n4\r\n\r\n", 5)):
        files("".join(f"{n % 3} {n}:1\n\n" for n in range(first, first + 5)), "lightgbm", name)
        (tmp_path / f"{name}.query").write_text(sizes)
    data = zoo.Files(tmp_path, "lightgbm")
    (batch,) = read(data, zoo.Schema.infer(data), shuffle=True)
    groups = batch.groups.numpy()[np.argsort(batch.tables[0].lists.values)]
    assert (groups % 10**9).tolist() == [1, 1, 2, 2, 2, 1, 2, 2, 2, 2]
    alone = zoo.Files(tmp_path / "b", "lightgbm")
    assert len(set(groups)) == 4
    assert read(alone, zoo.Schema.infer(alone))[0].groups.numpy().tolist() == groups[5:].tolist()
    (tmp_path / "b.query").write_text("1\n3\n")
    with pytest.raises(zoo.InputError, match=r"b\.query: its sizes add up to 4, but .* has 5"):
        data.open()


@pytest.mark.parametrize(
    ("format", "good", "bad", "message"),
    [
        ("libsvm", "1 3:1", "1 3", "'3' is not of the form index:value"),
        ("libsvm", "1 3:1", "1 3:", "has a value that is not a finite number"),
        ("libsvm", "1 3:1", "1 -3:1", "'-3:1' is not of the form"),
        ("libsvm", "1 3:1", "1 0:3:1", "is the --format right"),
        ("libsvm", "1 3:1", "1 3:1.5", "value other than 1, which would be lost"),
        ("libsvm", "1 3:1", "3:1", "has no label"),
        ("libsvm", "1 3:1", "2 3:1", "'2' is not a label"),
        ("letor", "2 qid:1 3:1", "1 3:1", "has no qid"),
        ("letor", "2 qid:1 3:1", "31 qid:1 3:1", "'31' is not a grade"),
        ("libffm", "1 0:3:1", "1 3:1", "not of the form field:index:value"),
        ("vw", "1 | a", "1| a", "touches the |"),
        ("vw", "1 | a", "1 a", "needs a | before"),
        ("vw", "1 | a", "1 1 0.5 | a", "a base score is not read"),
        ("vw", "1 | a:2", "1 | a:red", "'a:red' has a value that is not"),
    ],
)
def test_a_bad_line_is_named(format, good, bad, message, files):
    schema = zoo.Schema.infer(files(good, format))
    with pytest.raises(zoo.InputError, match=r"data\.txt, line 3: ") as refusal:
        read(files(f"{good}\n\n{bad}\n{good}", format), schema)
    assert message in str(refusal.value)


def test_a_namespace_that_the_sample_missed_stops_training_but_not_scoring(files, monkeypatch):
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 320)
    data = files("1 |a x\n" * 70 + "1 |rare y\n" + "-1 |a z\n" * 3000, "vw")
    model = zoo.models.LogisticRegression(zoo.Schema.infer(data))
    with pytest.raises(zoo.InputError, match="line 71: 'ns_rare' is too rare"):
        model.fit(data, verbose=0)
    assert len(model.predict(data)) == 3071


def test_lines_to_score_need_no_label(files):
    model = zoo.models.LogisticRegression(
        zoo.Schema.infer(data := files("1 1:1\n0 2:1\n", "libsvm"))
    )
    model.fit(data, verbose=0)
    np.testing.assert_array_equal(
        model.predict(files("1:1\n2:1", "libsvm", "new")), model.predict(data)
    )
