"""JSON Lines and TFRecord, against pandas, Python's json and TensorFlow's own writer."""

import bz2
import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

import zoo
from tests.support import as_example, as_rows, every_kind, read, write_examples, write_json_lines
from zoo.data.formats import text
from zoo.data.inputs import open_source
from zoo.data.reader import BatchReader

WRITERS = {"jsonl": write_json_lines, "tfrecord": write_examples}
PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "zstd": lambda raw: pa.compress(raw, "zstd", asbytes=True),
}
IDS = zoo.Schema([zoo.Feature("id")], ["y"])


@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("format", WRITERS)
def test_a_file_reads_as_its_frame_does(format, packing, tmp_path):
    frame, schema = every_kind()
    raw = WRITERS[format](frame, path := tmp_path / "samples").read_bytes()
    path.write_bytes(PACKERS[packing](raw[:999]) + PACKERS[packing](raw[999:]))
    assert as_rows(read(path, schema), schema) == as_rows(read(frame, schema), schema)
    if packing != "plain":
        path.write_bytes(path.read_bytes()[:-20])
        with pytest.raises(zoo.InputError, match=r"samples: the .* file is cut short"):
            read(path, schema)


@pytest.mark.parametrize("format", WRITERS)
def test_the_inferred_schema_is_that_of_the_frame(format, clicks, schema, tmp_path):
    inferred = zoo.Schema.infer(WRITERS[format](clicks, tmp_path / "a"), "click")
    assert {*inferred.features} == {*schema.features}


def test_criteos_tfrecords_read_as_tensorflow_parses_them(real_data):
    path = real_data / "formats/criteo.tfrecord"
    schema = zoo.Schema.infer(path)
    rows = as_rows(read(path, schema), schema)
    examples = map(tf.train.Example.FromString, tf.data.TFRecordDataset(path).as_numpy_iterator())
    for row, example in zip(rows, examples, strict=True):
        for name, one in example.features.feature.items():
            values = list(getattr(one, one.WhichOneof("kind")).value)
            assert np.ravel(row[name]).tolist() == values


def test_empty_items_are_dropped_unless_that_would_shift_a_sequence(tmp_path):
    path = write_examples(
        pd.DataFrame({"id": [["1", "", ""], ["2", "", "3"]], "y": 1}), tmp_path / "a"
    )
    bag = IDS.with_feature("id", kind="ids")
    assert [row["id"] for row in as_rows(read(path, bag), bag)] == [[1], [2, 3]]
    with pytest.raises(zoo.InputError, match=r"record 2: .* an empty item"):
        read(path, IDS.with_feature("id", kind="sequence"))


def test_json_text_means_what_python_makes_of_it(tmp_path):
    random, letters = np.random.RandomState(0), [*'a"\\/\b\f\n\r\t{}[]:, é价', "😀", "\x01", "7"]
    ids = ["".join(random.choice(letters, random.randint(6))) for _ in range(300)]
    lines = [
        json.dumps({"other": [{"id": 1}], one: None, "a": {"id": one}, "y": 1}, ensure_ascii=at % 2)
        for at, one in enumerate(ids)
        if one != "a"
    ]
    (tmp_path / "a").write_text("\ufeff" + "\r\n\r\n".join(lines))
    (batch,) = BatchReader(
        open_source(tmp_path / "a"), IDS.replace(features=[zoo.Feature("a.id")]), 999, ["a.id"]
    ).read()
    assert [one.decode() for one in batch.kept.numpy()[:, 0]] == [one for one in ids if one != "a"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": 1, "y": 1', "expected a comma or }, found the end of the line"),
        ('{"id": 1, "y": 1}{"id": 2}', "expected the end of the line"),
        ("{'id': 1, 'y': 1}", "a key in double quotes"),
        ('{"id": 1, "id": 2, "y": 1}', "'id' is given twice"),
        ('{"id": [1, 2], "y": 1}', "is a list"),
        ('{"id": {"a": 1}, "y": 1}', "neither a value nor a flat list"),
        ('{"id": 1}', "is not a label"),
        ('{"id": "\\x", "y": 1}', "an escape"),
        pytest.param('{"y": 1, "z": ' + "[" * 9999, "nests more than 32 deep", id="deep"),
    ],
)
def test_a_bad_line_is_named_or_skipped(line, cause, tmp_path):
    good = '{"id": 7, "y": 0}\n'
    (path := tmp_path / "a").write_text(f"{good * 2}{line}\n{good}")
    with pytest.raises(zoo.InputError, match=f"a, line 3: .*{cause}"):
        read(path, IDS)
    with pytest.warns(UserWarning, match="1 bad rows"):
        batches = read(zoo.Files(path, max_bad_rows=1, bad_rows_folder=tmp_path / "bad"), IDS)
    assert as_rows(batches, IDS) == [{"id": [7], "y": 0}] * 3


def test_one_json_document_is_refused_with_the_remedy(clicks, tmp_path):
    for indent in (None, 2):
        clicks[:9].to_json(tmp_path / "a", orient="records", indent=indent)
        with pytest.raises(zoo.InputError, match="lines=True"):
            zoo.Schema.infer(tmp_path / "a")


@pytest.fixture
def numbered(tmp_path, monkeypatch):
    """Shuffling cuts it into pieces that are smaller than some of its records."""
    monkeypatch.setattr(text, "_PIECE_BYTES", 64)
    frame = pd.DataFrame(
        {"id": range(1, 101), "y": 1, "pad": ["\0" * (n % 9 * 20) for n in range(100)]}
    )
    return write_examples(frame, tmp_path / "a")


def test_pieces_of_a_tfrecord_file_give_each_record_once(numbered):
    ids = [row["id"][0] for row in as_rows(read(numbered, IDS, shuffle=True), IDS)]
    assert ids != sorted(ids) == list(range(1, 101))


def test_no_damaged_byte_of_a_tfrecord_file_goes_unnoticed(numbered):
    source, raw = open_source(numbered), numbered.read_bytes()
    source.sample()
    reader = BatchReader(source, IDS, 999)
    for at in range(2000, 2300, 7):
        numbered.write_bytes(raw[:at] + bytes([raw[at] ^ 4]) + raw[at + 1 :])
        reader.position = type(reader.position)()
        with pytest.raises(zoo.InputError, match=r"a, record 1\d: .*damaged"):
            list(reader.read(shuffle=True))
    numbered.write_bytes(raw[:-1])
    with pytest.raises(zoo.InputError, match="record 100: the file is cut short"):
        read(numbered, IDS)


def test_records_within_a_record_are_not_taken_for_samples(numbered, tmp_path):
    outer = write_examples(
        pd.DataFrame({"id": [0], "y": 1, "file": [numbered.read_bytes()]}), tmp_path / "b"
    )
    with pytest.raises(zoo.InputError, match="a record holds TFRecords"):
        read(outer, IDS, shuffle=True)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (as_example({"id": 2.0**24, "y": 1}), "too large to hold an id"),
        (as_example({"id": [1, 2], "y": 1}), "is a list"),
        (b"\n\xff", "not a tf.Example"),
        (b"\x12\x02\n\0", "SequenceExample"),
    ],
)
def test_a_bad_record_is_named_or_skipped(record, cause, tmp_path):
    with tf.io.TFRecordWriter(path := str(tmp_path / "a")) as writer:
        for one in (good := as_example({"id": 7, "y": 0}), record, good, record):
            writer.write(one)
    with pytest.raises(zoo.InputError, match=f"a, record 2: .*{cause}"):
        read(path, IDS)
    with pytest.warns(UserWarning, match="2 bad rows"):
        batches = read(zoo.Files(path, max_bad_rows=2, bad_rows_folder=tmp_path / "bad"), IDS)
    assert as_rows(batches, IDS) == [{"id": [7], "y": 0}] * 2
    assert pd.read_csv(next((tmp_path / "bad").iterdir()))["line"].tolist() == [2, 4]


def test_json_as_spark_writes_it():
    """The sample is of pyspark 3.5, which leaves nulls out."""
    path = Path(__file__).with_name("stored") / "spark/rows.json.bz2"
    schema = zoo.Schema([zoo.Feature("item"), zoo.Feature("tags.y", "number")], ["label"])
    found = pd.DataFrame(as_rows(read(path, schema), schema)).to_dict("list")
    assert found == {
        "item": [[7], [], [2**53 + 1]],
        "tags.y": [[2], [None], [None]],
        "label": [1, 0, 1],
    }
