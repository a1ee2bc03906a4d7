"""One value is one id, whatever its type and by whichever route it comes."""

import datetime
import io
import json
import random
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import zoo
from tests.support import STORED_RUNS, as_rows, embeddings, read, small_model, write_shards
from zoo.ops.ids import text_to_ids
from zoo.ops.library import stock_ops

MOMENTS = [datetime.datetime(2024, 3, 1), datetime.datetime(2024, 3, 1, 12, 30, 5, 250_000)]
# By type: two values, and the text that is fingerprinted for each, or the integer that it is.
TYPES = {
    pa.bool_(): ([True, False], [1, 0]),
    pa.int8(): ([-1, 7], [-1, 7]),
    pa.uint64(): ([2**64 - 1, 0], [-1, 0]),
    pa.float32(): ([0.1, 7.0], ["0.1", 7]),
    pa.float64(): ([1e-05, -2.5], ["0.00001", "-2.5"]),
    pa.decimal128(20, 10): ([Decimal(0), Decimal("1.5")], [0, "1.5"]),
    pa.decimal128(38, 0): ([Decimal(2**53 + 1), Decimal(100)], [2**53 + 1, 100]),
    pa.string(): (["é", "007"], ["é", "007"]),
    pa.dictionary(pa.int8(), pa.string()): (["a", "TRUE"], ["a", 1]),
    pa.date32(): ([datetime.date(2024, 3, day) for day in (1, 2)], ["2024-03-01", "2024-03-02"]),
    pa.timestamp("ms"): (MOMENTS, ["2024-03-01", "2024-03-01 12:30:05.25"]),
    pa.timestamp("ns", "UTC"): (MOMENTS, ["2024-03-01", "2024-03-01 12:30:05.25"]),
    pa.timestamp("us", "+05:30"): (
        MOMENTS,
        ["2024-03-01 05:30+0530", "2024-03-01 18:00:05.25+0530"],
    ),
    pa.time64("us"): ([one.time() for one in MOMENTS], ["00:00", "12:30:05.25"]),
    pa.duration("s"): (
        [datetime.timedelta(1), datetime.timedelta(0, 90)],
        ["1 days", "0 days 00:01:30"],
    ),
    pa.uuid(): ([uuid.UUID(int=n).bytes for n in (1, 2)], [str(uuid.UUID(int=n)) for n in (1, 2)]),
}


def schema_of(kind="id", **options):
    return zoo.Schema([zoo.Feature("x", kind, **options)], ["y"])


def ids_in(data, schema):
    return [row["x"] for row in as_rows(read(data, schema), schema)]


def id_of(plain):
    return (
        plain if isinstance(plain, int) else int(tf.bitcast(tf.fingerprint([plain]), tf.int64)[0])
    )


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_every_type_of_column_by_every_route(kind, tmp_path):
    values, plain = TYPES[kind]
    table = pa.table({"x": pa.array([*values, None], kind), "y": [0, 1, 0]})
    objects = pd.DataFrame({"x": pd.Series(table["x"].to_pylist(), dtype=object), "y": 0})
    pq.write_table(table, tmp_path / "a.parquet")
    routes = {
        "parquet": tmp_path / "a.parquet",
        "arrow": table.to_pandas(types_mapper=pd.ArrowDtype),
    }
    if kind != pa.float32():  # As Python's float, it is another number.
        routes["objects"] = objects
    if kind != pa.uuid():
        frame = routes["frame"] = table.to_pandas(integer_object_nulls=True)
        frame.to_csv(routes.setdefault("pandas csv", tmp_path / "a.csv"), index=False)
    if kind not in (pa.uuid(), pa.duration("s")):
        pyarrow.csv.write_csv(table, routes.setdefault("arrow csv", tmp_path / "b.csv"))
    expected = [[id_of(one)] for one in plain] + [[]]
    assert {name: ids_in(data, schema_of()) for name, data in routes.items()} == dict.fromkeys(
        routes, expected
    )


def test_the_exports_rule_is_the_readers_on_near_misses():
    seeded = random.Random(0)
    pieces = [
        "2024-03-01",
        "T",
        " ",
        "00:00",
        "12:30",
        ":00",
        ":05",
        ".",
        "0",
        "00",
        "5",
        "25",
        "Z",
    ]
    pieces += ["+", "-", "+00", "+05", "e", "E", "1 days ", " UTC", "true", "False", "1.", "7"]
    texts = {"".join(seeded.choices(pieces, k=seeded.randint(1, 6))) for _ in range(100_000)}
    starts = ["12:30", "2024-03-01T00:00", "2024-03-01 00:00:00", "1 days 00:00:00.", "-1.5"]
    texts = sorted(texts | {start + text for start in starts for text in texts})
    by_op = text_to_ids(tf.constant(texts)).numpy()
    with stock_ops():
        by_twin = text_to_ids(tf.constant(texts)).numpy()
    assert [texts[at] for at in np.flatnonzero(by_op != by_twin)[:5]] == []
    assert np.sum(by_op != text_to_ids(tf.constant(texts), 1)) > 500


LISTS = {
    "1|7": [1, 7],
    " 1 | 7 ": [1, 7],
    "[1, 7]": [1, 7],
    "[ 1  7]": [1, 7],
    "[1. 7.0]": ["1.", 7],
    "(1,)": [1],
    "{1,7}": [1, 7],
    "[1|7]": [1, 7],
    "[]": [],
    "[np.int64(1), np.str_('a')]": [1, "a"],
    """['a b', "c's"]""": ["a b", "c's"],
    '["a,b","true"]': ["a,b", 1],
    "(no genres listed)": ["(no genres listed)"],
    "[a]|[b]": ["[a]", "[b]"],
    "[0,10)": ["[0,10)"],
}


def test_a_lists_text_by_every_route(tmp_path):
    columns, schema = {"x": list(LISTS), "y": [0] * len(LISTS)}, schema_of("ids")
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    wrapped = columns | {"x": [[text] for text in LISTS]}
    expected = [list(map(id_of, items)) for items in LISTS.values()]
    for data in (tmp_path / "a.csv", columns, wrapped):
        assert ids_in(data, schema) == expected
    for given in (columns, wrapped):
        with stock_ops():
            assert ids_in(tf.data.Dataset.from_tensor_slices(given), schema) == expected


def test_an_export_takes_booleans_and_the_text_of_a_list(tmp_path):
    text = "y,flag,tag\n" + '1,true,"39,68,7"\n0,false,5\n' * 500
    (tmp_path / "log.csv").write_text(text)
    model = small_model(zoo.Schema.infer(tmp_path / "log.csv"))
    model.fit(tmp_path / "log.csv", verbose=0)
    expected = model.predict(tmp_path / "log.csv")[:2, 0]
    np.testing.assert_array_equal(model.predict(pd.read_csv(io.StringIO(text)))[:2, 0], expected)
    model.export(tmp_path / "export")
    signatures = tf.saved_model.load(str(tmp_path / "export")).signatures
    request = {"flag": tf.constant(["True", "FALSE"]), "tag": [["39,68", "7"], ["5", ""]]}
    examples = [tf.train.Example(), tf.train.Example()]
    for example, flag, tag in zip(examples, (True, False), (b"39,68,7", b"5"), strict=True):
        example.features.feature["flag"].int64_list.value.append(flag)
        example.features.feature["tag"].bytes_list.value.append(tag)
    for found in (
        signatures["serving_default"](**request),
        signatures["serving_examples"](examples=[one.SerializeToString() for one in examples]),
    ):
        np.testing.assert_allclose(found["score"], expected, atol=1e-6)


def test_items_of_real_lists_that_hold_the_separator_stay_whole(tmp_path):
    frame = pd.DataFrame({"x": [["a|b"], ["a", "b"]] * 500, "y": [0, 1] * 500})
    assert zoo.Schema.infer(frame)["x"].whole_items
    model, again = small_model(schema_of("ids")), small_model(schema_of("ids"))
    model.fit(frame, verbose=0)
    model.export(tmp_path / "export")
    serve = tf.saved_model.load(str(tmp_path / "export")).signatures["serving_default"]
    low, high = scores = serve(x=tf.constant([["a|b", ""], ["a", "b"]]))["score"].numpy()
    assert low < 0.4 < 0.6 < high
    model.save(tmp_path / "saved")
    again.load_weights(tmp_path / "saved")
    np.testing.assert_allclose(again.predict(frame[:2])[:, 0], scores, atol=1e-6)


def test_stored_weights_bring_their_id_rule_to_a_new_schema():
    run, log = STORED_RUNS / "deepctr", STORED_RUNS / "log.csv"
    settings = json.loads((STORED_RUNS / "commands.json").read_text())["deepctr"][1]
    schema = zoo.Schema.infer(log, "click", ignore="buy", group="user")
    assert (schema.id_rule, zoo.Schema.load(run / "schema.yaml").id_rule) == (2, 1)
    model = zoo.models.DeepCTR(schema, **{n: settings[n] for n in ("embed_size", "hidden_units")})
    model.load_weights(run)
    expected = pd.read_csv(run / "scores.csv")["score"]
    np.testing.assert_allclose(model.predict(log)[:, 0], expected, atol=1e-5)


def test_shards_bring_their_id_rule_to_a_new_model_and_warn_another(tmp_path):
    frame = pd.DataFrame({"x": [True, False] * 500, "y": [1, 0] * 500})
    shards = write_shards(frame, schema_of().replace(id_rule=1), tmp_path / "shards")
    model, other = small_model(schema_of()), small_model(schema_of())
    model.fit(shards, verbose=0)
    np.testing.assert_array_equal(model.predict(frame), model.predict(shards))
    other.fit(frame, verbose=0)
    with pytest.warns(UserWarning, match="converted under id_rule 1"):
        other.predict(shards)


def test_vectors_for_two_spellings_of_an_id(tmp_path):
    (tmp_path / "vectors").write_text("4 1\n2 0.25\n2.0 0.5\n1 3\ntrue 4\n")
    schema = schema_of(dim=1, init_from=str(tmp_path / "vectors"), frozen=True)
    model = small_model(schema)
    model.train_on_batch({"x": ["2", "true"], "y": [0, 1]})
    assert embeddings(model, "x", [2, 1]).tolist() == [[0.25], [4]]
