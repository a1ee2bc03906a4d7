"""The fused attention against its twin, and its twin against the paper's formula."""

import numpy as np
import pytest
import tensorflow as tf

from zoo.ops.attention import Unit, UnitLayer, attend
from zoo.ops.library import stock_ops


def random_inputs(seed, dim, units, samples, prelu, softmax):
    random = np.random.RandomState(seed)

    def normal(*shape):
        return tf.Variable(
            random.normal(size=shape) / np.sqrt(shape[-1] if shape else 1), dtype="float"
        )

    offsets = np.r_[0, 0, np.cumsum(random.randint(0, 40, 11))].astype(np.int32)
    row_of = np.r_[0, random.randint(11, size=samples)][:samples].astype(np.int32)
    sizes = list(zip([dim, *units], units, strict=False))
    layers = [UnitLayer(normal(*size), normal(size[1]), normal(size[1])) for size in sizes]
    unit = Unit(
        layers, normal(*sizes[0]), normal(*sizes[0]), normal(units[-1]), normal(), prelu, softmax
    )
    return normal(samples, dim), normal(offsets[-1], dim), offsets, row_of, unit


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("prelu", [False, True])
@pytest.mark.parametrize(
    ("dim", "units", "samples"),
    [(32, (80, 40), 150), (3, (5,), 9), (20, (24, 7, 56), 30), (8, (8,), 0)],
)
def test_values_and_gradients_equal_the_twin(dim, units, samples, prelu, softmax):
    inputs = random_inputs(dim, dim, units, samples, prelu, softmax)
    variables = [one for one in tf.nest.flatten(inputs) if isinstance(one, tf.Variable)]
    upstream = tf.random.stateless_normal([samples, dim], [0, 1])
    results = []
    for twin, keeps in ((False, True), (False, False), (True, False)):
        with stock_ops(twin), tf.GradientTape() as tape:
            pooled, weights = attend(*inputs, training=keeps)
        gradients = tape.gradient(pooled, variables, upstream, tf.UnconnectedGradients.ZERO)
        results.append([pooled, weights, *map(tf.convert_to_tensor, gradients)])
    for kept, fused, twin in zip(*results, strict=True):
        np.testing.assert_array_equal(kept, fused)
        np.testing.assert_allclose(fused, twin, atol=2e-5 * np.max(np.abs(twin), initial=1))


def test_a_second_call_leaves_the_kept_activations_of_the_first():
    queries, *rest = random_inputs(0, 8, (8, 8), 20, False, True)

    def gradient(others):
        with tf.GradientTape() as tape:
            pooled, _ = attend(queries, *rest, training=True)
            for _ in range(others):
                attend(-queries, *rest, training=True)
        return tape.gradient(pooled, queries)

    np.testing.assert_array_equal(gradient(2), gradient(0))


@pytest.mark.parametrize("length", [0, 7])
@pytest.mark.parametrize("softmax", [False, True])
def test_the_twin_agrees_when_all_share_one_history(length, softmax):
    queries, keys, _, row_of, unit = random_inputs(0, 5, (6, 3), 9, softmax, softmax)
    inputs = queries, keys[:length], np.int32([0, length]), 0 * row_of, unit
    with stock_ops():
        expected = attend(*inputs)
    for fused, twin in zip(attend(*inputs), expected, strict=True):
        np.testing.assert_allclose(fused, twin, atol=1e-5)


def test_it_is_the_papers_unit():
    queries, keys, offsets, row_of, unit = random_inputs(0, 4, (6,), 5, False, False)
    pooled, _ = attend(queries, keys, offsets, row_of, unit)
    (layer,) = unit.layers
    for sample, row in enumerate(row_of):
        expected = np.zeros(4)
        for key in keys.numpy()[offsets[row] : offsets[row + 1]]:
            inputs = np.r_[queries[sample], key, key * queries[sample]]
            kernel = tf.concat([unit.query_kernel, layer.kernel, unit.product_kernel], 0)
            sums = inputs @ kernel.numpy() + layer.bias.numpy()
            expected += key * (1 / (1 + np.exp(-sums)) @ unit.head.numpy() + unit.head_bias.numpy())
        np.testing.assert_allclose(pooled[sample], expected, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        {3: np.int32([12, 0])},
        {3: np.int32([-1, 0])},
        {3: np.int32([0])},
        {2: np.int32([0, 10**6])},
        {2: np.int32([])},
        {1: tf.zeros([3, 16])},
    ],
)
def test_bad_input_is_an_error_and_no_crash(change):
    inputs = dict(enumerate(random_inputs(0, 8, (8,), 2, False, False))) | change
    with pytest.raises(tf.errors.InvalidArgumentError):
        attend(*inputs.values())
