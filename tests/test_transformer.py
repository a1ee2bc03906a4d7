"""Self-attention over ragged lists, against Keras's on each list alone."""

import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo import keras
from zoo.layers.features import History
from zoo.models.bst import SequenceEncoder
from zoo.models.settings import BSTSettings
from zoo.ops.library import stock_ops
from zoo.ops.self_attention import self_attend

LENGTHS = [3, 0, 1, 101, 8]  # One list has three tiles.
OFFSETS = tf.constant(np.r_[0, np.cumsum(LENGTHS)], tf.int32)


def normal(*shape):
    return tf.constant(np.random.RandomState(len(shape)).normal(size=shape), tf.float32)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("size", [3, 16, 24])
def test_the_kernel_equals_its_twin(causal, size):
    projected, upstream = normal(sum(LENGTHS), 3, 2, size), normal(sum(LENGTHS), 2, size)
    results = []
    for is_twin in (False, True):
        with stock_ops(is_twin), tf.GradientTape() as tape:
            tape.watch(projected)
            outputs = self_attend(projected, OFFSETS, causal=causal)
        results.append([outputs, tf.convert_to_tensor(tape.gradient(outputs, projected, upstream))])
    for ours, twins in zip(*results, strict=True):
        np.testing.assert_allclose(ours, twins, atol=2e-5)


@pytest.mark.parametrize("is_twin", [False, True])
@pytest.mark.parametrize("offsets", [[0], [0, 0, 0]])
def test_no_items_give_no_outputs(is_twin, offsets):
    with stock_ops(is_twin):
        assert self_attend(tf.zeros([0, 3, 2, 4]), tf.constant(offsets)).shape == [0, 2, 4]


def test_offsets_are_checked():
    with pytest.raises(tf.errors.InvalidArgumentError, match="offsets must rise"):
        self_attend(tf.zeros([4, 3, 1, 4]), tf.constant([0, 9]))


@pytest.mark.parametrize("causal", [False, True])
def test_a_block_equals_keras_on_each_list_alone(causal):
    block, items = zoo.layers.Transformer(2, 5, causal=causal), normal(sum(LENGTHS), 6)
    outputs = block(items, OFFSETS)
    attention, norm = (
        keras.layers.MultiHeadAttention(2, 3),
        keras.layers.LayerNormalization(-1, 1e-5),
    )
    attention(items[None], items[None])
    kernels = np.split(block.project.kernel.numpy(), 3, axis=1)
    weights = [one for kernel in kernels for one in (kernel.reshape(6, 2, 3), np.zeros([2, 3]))]
    attention.set_weights([*weights, block.join.kernel.numpy().reshape(2, 3, 6), np.zeros(6)])
    for own, found in zip(tf.split(items, LENGTHS), tf.split(outputs, LENGTHS), strict=True):
        if len(own):
            own = norm(own + attention(own[None], own[None], use_causal_mask=causal)[0])
            np.testing.assert_allclose(found, norm(own + block.narrow(block.widen(own))), atol=2e-5)


def test_bst_reads_each_sample_as_its_history_and_then_its_candidate():
    encoder, keys, queries = SequenceEncoder(BSTSettings()), normal(5, 4), normal(3, 1, 4)[:, 0]
    history = History(keys, tf.range(5), tf.constant([0, 2, 2, 5]), tf.constant([2, 1, 0]))
    encoder(queries, history)
    encoder.positions.assign(normal(128, 4) + 1)
    candidates, interests = encoder(queries, history)
    for sample, own in enumerate([keys[2:], keys[:0], keys[:2]]):
        items = tf.concat([own, queries[sample, None]], 0)
        items += encoder.positions[: len(items)][::-1]
        expected = encoder.blocks[0](items, tf.constant([0, len(items)])).numpy()
        np.testing.assert_allclose(candidates[sample], expected[-1], atol=1e-5)
        mean = expected[:-1].sum(0) / max(len(own), 1)
        np.testing.assert_allclose(interests[sample], mean, atol=1e-5)
