"""Each fused op against its twin, against paper, and against bad input."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.support import id_lists
from zoo.data.numbers import bucket_numbers, scale_numbers
from zoo.layers import Dice
from zoo.ops.add_up import add_up
from zoo.ops.dedupe import dedupe
from zoo.ops.library import kernels, stock_ops
from zoo.ops.lists import take_columns, take_lists
from zoo.ops.pool import Combiner, pool


def random_lists(random, features, rows, ids, weighted):
    lists = [random.randint(ids, size=random.randint(5)) for _ in range(features * rows)]
    return id_lists(
        lists, [random.uniform(0.1, 2, len(one)) for one in lists] if weighted else None
    )


def assert_twins_agree(function, tolerance=0):
    fused = function()
    with stock_ops():
        twin = function()
    for ours, theirs in zip(tf.nest.flatten(fused), tf.nest.flatten(twin), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("twin", [False, True])
@pytest.mark.parametrize(
    ("combiner", "expected"),
    [
        (Combiner("sum"), [[43], [0]]),
        (Combiner("mean"), [[43 / 7], [0]]),
        (Combiner("sqrtn"), [[43 / 5], [0]]),
        (Combiner("concat", 1), [[3], [0]]),
        (Combiner("concat", 3), [[3, 40, 0], [0, 0, 0]]),
    ],
)
def test_pooling_on_paper(combiner, expected, twin):
    lists = id_lists([[0, 1], []], [[3, 4], []])._replace(values=tf.constant([0, 1]))
    with stock_ops(twin):
        pooled = pool(tf.constant([[1.0], [10.0]]), lists, [combiner], 2)
    np.testing.assert_allclose(pooled, expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_pooling_and_its_gradient_equal_the_twin(seed):
    random = np.random.RandomState(seed)
    dim, rows = [1, 3, 8, 16][seed % 4], [1, 7, 300][seed % 3]
    combiners = [Combiner("sum"), Combiner("concat", 2), Combiner("mean"), Combiner("sqrtn")]
    lists = random_lists(random, 4, rows, 30, weighted=seed >= 6)
    lists = lists._replace(values=tf.cast(lists.values, tf.int32))
    table = tf.constant(random.normal(size=(30, dim)), tf.float32)
    upstream = tf.constant(random.normal(size=(rows, 5 * dim)), tf.float32)

    def value_and_gradient():
        with tf.GradientTape() as tape:
            tape.watch(table)
            pooled = pool(table, lists, combiners, rows)
        return pooled, tf.convert_to_tensor(tape.gradient(pooled, table, upstream))

    assert_twins_agree(value_and_gradient, 1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_added_rows_and_their_gradient_equal_the_twin(seed):
    random = np.random.RandomState(seed)
    dim, rows = [1, 3, 8, 16, 27][seed % 5], [1, 1500][seed % 2]
    singles = id_lists([[one] for one in np.sort(random.randint(10, 40, 3 * rows))])
    lists = [random_lists(random, 2, rows, 12, weighted=seed >= 5), singles]
    lists = [one._replace(values=tf.cast(one.values, tf.int32)) for one in lists]
    table = tf.constant(random.normal(size=(45, dim)), tf.float32)
    upstream = [tf.constant(random.normal(size=(rows, dim)), tf.float32) for _ in range(2)]

    def values_and_gradient():
        with tf.GradientTape() as tape:
            tape.watch(table)
            sums = add_up(table, lists, [2, 3], rows, squares=True)
        return *sums, tf.convert_to_tensor(tape.gradient(sums, table, upstream))

    assert_twins_agree(values_and_gradient, 1e-3)


def test_scaled_numbers_and_buckets_equal_the_twin():
    features = [
        zoo.Feature("a", "number", scale="log", center=1.0, spread=0.1, buckets=(-1.0, 0.0, 2.0)),
        zoo.Feature("b", "number", scale="standard", center=-3.0, spread=2.0, buckets=(0.5,)),
        zoo.Feature("c", "number", scale="none", buckets=(0.0, 1.0)),
    ]
    special = [np.nan, 0, -0.0, -1, 2, 0.5, 1e30, -1e30]
    values = np.r_[special, np.random.RandomState(0).normal(0, 3, 700)]
    numbers = tf.constant(np.tile(values[:, None], 3), tf.float32)
    assert_twins_agree(lambda: scale_numbers(numbers, features), 1e-5)
    assert_twins_agree(lambda: bucket_numbers(numbers, features))


@pytest.mark.parametrize(
    ("switch", "flag"), [("ZOO_NO_AVX2", "avx2"), ("ZOO_NO_AVX512", "avx512f")]
)
@pytest.mark.slow
def test_the_kernels_for_older_processors_equal_the_twin_too(switch, flag):
    if flag not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor has no {flag}, so those kernels are not tested here")
    names = "attention", "tower", "retrieval_ops", "encoders"
    files = [__file__, *(Path(__file__).with_name(f"test_{n}.py") for n in names)]
    chosen = (
        "pooling_and_its_gradient or dice_its or (values_and_gradients and units0) or tower_its"
    )
    chosen += " or added_rows or scaled_numbers or retrieval_softmax or retrieval_search"
    chosen += " or test_a_kernel_equals or mixed_product"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files, "-k", chosen]
    done = subprocess.run(command, env=os.environ | {switch: "1"}, capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("shape", [(300, 200), (7, 3), (5, 9)])
def test_dice_its_gradients_and_its_averages_equal_the_twin(shape):
    random = np.random.RandomState(0)
    inputs, upstream = (tf.constant(random.normal(1, 3, shape), tf.float32) for _ in range(2))
    slopes = random.normal(size=shape[1])

    def one_step():
        (layer := Dice())(inputs)
        layer.slopes.assign(slopes)
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = layer(inputs, training=True)
        gradients = tape.gradient(outputs, [inputs, layer.slopes], upstream)
        return outputs, *gradients, *layer.non_trainable_weights, layer(inputs)

    assert_twins_agree(one_step, 1e-3)


def test_dice_refuses_tensors_that_do_not_fit():
    rows, row = tf.ones([4, 3]), tf.ones([3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="a slope a column"):
        kernels().zoo_dice(rows, tf.ones([4]), 1.0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="do not fit"):
        kernels().zoo_dice_grad(rows, row, rows, row, row, rows[:2], 1.0)


def test_dedupe_on_paper():
    found = dedupe([id_lists([[7], [9], [7, 1], []])], [[0, 0]], [tf.constant([2, 3])])
    assert found.keys.numpy().tolist() == [7, 9, 1]
    assert found.counts.numpy().tolist() == [4, 3, 2]
    assert found.features.numpy().tolist() == [0, 0, 1]
    assert found.positions[0].numpy().tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize("rows", [0, 5, 3000])
def test_dedupe_equals_the_twin(rows):
    random = np.random.RandomState(rows)
    lists = [random_lists(random, 3, rows, 5000, False), random_lists(random, 1, 4, 9, False)]
    repeats = [tf.ones([rows], tf.int32), tf.constant([1, 5, 2, 3])]

    def by_id():
        found = dedupe(lists, [[1, 2**20, 1], [1]], repeats)
        columns = found.keys, found.counts, found.features
        at = tf.concat(found.positions, 0)
        return [tf.size(found.keys), *(tf.gather(column, at) for column in columns)]

    assert_twins_agree(by_id)


@pytest.mark.parametrize("weighted", [False, True])
def test_taking_rows_equals_the_twin(weighted):
    lists = random_lists(np.random.RandomState(0), 3, 50, 99, weighted)
    assert_twins_agree(lambda: take_lists(lists, tf.constant([49, 0, 7, 7]), 3, 50))


@pytest.mark.parametrize(
    "change",
    [
        {"index": [0, 2]},
        {"index": [-1, 0]},
        {"index": [[0, 1]]},
        {"offsets": [0, 3, 2]},
        {"offsets": [0, 1]},
        {"offsets": [-1, 1, 2]},
        {"weights": [1.0]},
        {"num_rows": -1},
        {"table": [1.0, 2.0]},
        {"combiners": ["median"]},
    ],
)
def test_bad_input_is_an_error_and_no_crash(change):
    good = {"table": [[1.0], [2.0]], "index": [0, 1], "offsets": [0, 1, 2], "weights": []}
    good |= {"num_rows": 2, "combiners": ["sum"], "lengths": [1]}
    assert kernels().zoo_pool(**good).shape == [2, 1]
    with pytest.raises(tf.errors.InvalidArgumentError):
        kernels().zoo_pool(**good | change)


def test_taken_columns_equal_the_twin_and_a_row_must_be_there():
    random = np.random.RandomState(0)
    shapes = (3000, 19), (3000,), (3000, 0)
    columns = [tf.constant(random.normal(size=shape), tf.float32) for shape in shapes]
    columns.append(tf.constant(random.randint(-(2**63), 2**63, 3000)))
    for rows in (random.randint(3000, size=2500), []):
        assert_twins_agree(lambda rows=rows: take_columns(columns, tf.constant(rows, tf.int32)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="row 3000 is not among"):
        take_columns(columns, tf.constant([0, 3000]))
