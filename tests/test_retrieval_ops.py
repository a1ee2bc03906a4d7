"""Retrieval's kernels and their twins, against plain loops."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo.ops.best_products import best_products
from zoo.ops.library import plain_errors, stock_ops
from zoo.ops.sampled_softmax import sampled_softmax


def softmax_loss_by_hand(queries, items, log_q, events, offsets, bars_seen):
    total = 0.0
    for start, end in itertools.pairwise(offsets):
        for event in range(start, end):
            products = items.astype(float) @ queries[event]
            logits, own = products - log_q, events[start:end]
            logits[own] = products[own]
            logits[list({*events[start:event]} - {events[event]} if bars_seen else ())] = -np.inf
            total += np.logaddexp.reduce(logits) - logits[events[event]]
    return total


@pytest.mark.parametrize(("dim", "bars_seen"), [(5, True), (64, False), (24, True)])
def test_retrieval_softmax_equals_a_loop_and_its_twins_gradients(dim, bars_seen):
    random, offsets = np.random.RandomState(dim), np.array([0, 1, 1, 9, 60, 131], "i4")
    queries, items = (random.normal(size=[n, dim]).astype("f4") for n in (131, 150))
    rest = np.log(random.random_sample(150)).astype("f4"), random.randint(40, size=131, dtype="i4")
    expected, found = softmax_loss_by_hand(queries, items, *rest, offsets, bars_seen), []
    for twin in (False, True):
        inputs = [tf.constant(queries), tf.constant(items)]
        with stock_ops(twin), tf.GradientTape() as tape:
            tape.watch(inputs)
            loss = sampled_softmax(*inputs, *rest, offsets, bars_seen=bars_seen) / 2
        assert 2 * float(loss) == pytest.approx(expected, rel=1e-5)
        found.append(tape.gradient(loss, inputs))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_an_event_of_no_item_is_refused():
    with pytest.raises(zoo.InputError, match="no item 1"), plain_errors():
        sampled_softmax([[1.0]], [[1.0]], [0.0], [1], [0, 1], bars_seen=False)


@pytest.mark.parametrize("twin", [False, True])
@pytest.mark.parametrize(("size", "interests", "top"), [(333, 1, 7), (333, 3, 50), (6, 2, 9)])
def test_retrieval_search_equals_a_sort(size, interests, top, twin):
    random = np.random.RandomState(0)  # Small integers are exact, and make many ties.
    queries, items = (
        random.randint(-3, 4, n).astype("f4") for n in ([70, interests, 5], [size, 5])
    )
    allowed = random.random_sample(size) < 0.8
    barred = [random.randint(-2, size + 2, user % 6).tolist() for user in range(70)]
    with stock_ops(twin):
        lists = tf.ragged.constant(barred, tf.int32, row_splits_dtype=tf.int32)
        best = best_products(tf.constant(queries), tf.constant(items), allowed, lists, top)
    for user, scores in enumerate((queries @ items.T).max(axis=1)):
        order = [
            n for n in np.argsort(-scores, kind="stable") if allowed[n] and n not in barred[user]
        ]
        assert best.places[user].numpy().tolist() == (order + [-1] * top)[:top]
        assert best.scores[user].numpy().tolist() == [*scores[order], *[-np.inf] * top][:top]
