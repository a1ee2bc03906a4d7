"""One rule turns values into ids, through every door."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import as_rows, read, small_model
from zoo.ops.ids import text_to_ids
from zoo.ops.library import stock_ops

INTEGERS = {"7": 7, "7.0": 7, "7.000": 7, "0": 0, "-0": 0, "-1": -1, "-1.0": -1}
INTEGERS |= {str(n): n for n in (2**53, 2**53 + 1, 2**63 - 1, -(2**63))}
INTEGERS |= {str(2**63): -(2**63), str(2**64 - 1): -1}
OTHERS = ["007", "1e3", "7.", "7.5", "+7", " 7", "-", "a", "NA", "é", "0x1f", "1" * 30]
OTHERS += [str(2**64), str(-(2**63) - 1)]
FINGERPRINTS = tf.bitcast(tf.fingerprint(OTHERS), tf.int64).numpy().tolist()
CASES = INTEGERS | dict(zip(OTHERS, FINGERPRINTS, strict=True))
SCHEMA = zoo.Schema([zoo.Feature("id")], ["y"])


def ids_in(data):
    return [row["id"] for row in as_rows(read(data, SCHEMA), SCHEMA)]


@pytest.mark.parametrize("twin", [False, True])
def test_the_op_and_the_twin_that_an_export_holds(twin):
    with stock_ops(twin):
        assert text_to_ids(tf.constant(list(CASES))).numpy().tolist() == list(CASES.values())


def test_the_twin_agrees_at_the_edges_of_its_quick_way():
    edges = [10**18, 9 * 10**18, 92 * 10**17, 2**63, 10**19, 2**64]
    text = [f"{sign}{edge + step}" for edge in edges for step in (-1, 0) for sign in ("", "-")]
    for some in (text, text[:4], ["-0", "a"]):
        with stock_ops():
            twin = text_to_ids(tf.constant(some)).numpy().tolist()
        assert twin == text_to_ids(tf.constant(some)).numpy().tolist()


def test_csv_dataframe_and_dataset(tmp_path):
    columns = {"id": [*CASES, ""], "y": [0] * (len(CASES) + 1)}
    pd.DataFrame(columns).to_csv(tmp_path / "ids.csv", index=False)
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    for data in (tmp_path / "ids.csv", pd.DataFrame(columns), dataset):
        assert ids_in(data) == [*([one] for one in CASES.values()), []]


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", object, "category"])
def test_large_neighbours_stay_apart_beside_a_missing_cell(dtype):
    column = pd.Series([2**53, None, 2**53 + 1], dtype=object).astype(dtype)
    assert ids_in(pd.DataFrame({"id": column, "y": 0})) == [[2**53], [], [2**53 + 1]]


def test_whole_floats_are_the_same_ids():
    assert ids_in(pd.DataFrame({"id": [7.0, np.nan, -1.0], "y": 0})) == [[7], [], [-1]]


@pytest.mark.parametrize("column", [np.float64([1, 2**53]), np.float32([1, 2**24])])
def test_a_float_that_may_have_lost_digits_is_refused(column):
    with pytest.raises(zoo.InputError, match=r"row 1, column 'id'.*digits are already lost"):
        ids_in(pd.DataFrame({"id": column, "y": 0}))
    with pytest.raises(zoo.InputError, match=r"column `id`.*digits are already lost"):
        ids_in(tf.data.Dataset.from_tensor_slices({"id": column, "y": [0, 0]}))


def test_large_neighbours_stay_apart_in_an_export(tmp_path):
    model = small_model(SCHEMA)
    model.fit({"id": [2**53, 2**53 + 1] * 2000, "y": [0, 1] * 2000}, epochs=2, verbose=0)
    model.export(tmp_path / "export")
    serve = tf.saved_model.load(str(tmp_path / "export")).signatures["serving_default"]
    low, high = serve(id=tf.constant([str(2**53), str(2**53 + 1)]))["score"].numpy()
    assert low < 0.3 < 0.7 < high
