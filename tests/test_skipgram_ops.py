import numpy as np
import pytest
import tensorflow as tf
from scipy.stats import chisquare

from zoo.embedding.table import Table, Uses
from zoo.ops.library import kernels
from zoo.solvers.settings import SkipGramSettings
from zoo.solvers.skipgram.learning import row_parts
from zoo.solvers.skipgram.noise import Sampling
from zoo.vectors.lexicon import Lexicon

ROWS, BREAK = 30, -1


def table_of(dim):
    table, ones = Table(row_parts(dim), store="flat"), np.ones(ROWS, np.int32)
    state = np.random.RandomState(0).normal(0, 0.4, [ROWS, 2 * dim + 1]).astype(np.float32)
    table.push_state(Uses(np.arange(ROWS), ones, ones), state, 1)
    return table


def learn(table, tokens, reaches, noise, log_expected, rate, noise_at=None):
    ones = np.ones(ROWS, np.int32)
    windows = tokens, reaches, noise, noise_at or [0] * len(tokens)
    return kernels().zoo_learn_skip_gram(
        table.handle, np.arange(ROWS), ones, ones, 1, *windows, len(noise), log_expected, rate, rate
    )


@pytest.mark.parametrize("is_nce", [True, False])
@pytest.mark.parametrize(
    ("dim", "noise", "rate"),
    [
        (100, [9, 11, 9, 2, 20], 0.5),  # One is drawn twice, and one is the centre itself.
        (3, [9, 10], 0.5),
        (16, list(range(8, 22)), 1e-3),  # Several steps, which equal one only at a low rate.
    ],
)
def test_loss_and_gradients_equal_nce_loss(is_nce, dim, noise, rate):
    table, expected = table_of(dim), np.random.RandomState(1).uniform(0.1, 2, ROWS).astype("f4")
    before = table.pull(np.arange(ROWS))
    inputs, outputs, biases = rows = [tf.Variable(part) for part in before]
    counts = expected if is_nce else np.ones(ROWS, "f4")
    with tf.GradientTape() as tape:
        losses = tf.nn.nce_loss(
            outputs,
            biases[:, 0] * is_nce,
            labels=np.full([3, 1], 2),
            inputs=tf.gather(inputs, [0, 1, 3]),
            num_sampled=len(noise),
            num_classes=ROWS,
            sampled_values=(np.array(noise), counts[np.full([3, 1], 2)], counts[noise]),
        )
    gradients = tape.gradient(losses, rows)

    log_expected = np.log(expected) if is_nce else np.zeros(0, "f4")
    learned = learn(table, [5, BREAK, 0, 1, 2, 3], [0, 0, 0, 0, 4, 0], noise, log_expected, rate)
    assert int(learned.pairs) == 3
    assert float(learned.summed_loss) == pytest.approx(
        np.sum(losses), rel=max(1e-5, rate < 0.1 and 1e-3)
    )
    for old, new, gradient in zip(before, table.pull(np.arange(ROWS)), gradients, strict=True):
        tolerance = 1e-5 if rate > 0.1 else 0.02
        np.testing.assert_allclose(
            (old - new) / rate, tf.convert_to_tensor(gradient), atol=tolerance
        )


@pytest.mark.parametrize(
    "change", [{"tokens": [0, ROWS]}, {"noise": [-1]}, {"noise_at": [0, 1]}, {"reaches": [1]}]
)
def test_a_bad_block_is_an_error(change):
    block = {"tokens": [0, 1], "reaches": [1, 1], "noise": [2], "log_expected": [], "rate": 0.1}
    with pytest.raises(tf.errors.InvalidArgumentError):
        learn(table_of(4), **block | change)


def drawn(counts, elements, **settings):
    tokens = np.array([b"%s:%d" % (b"ab"[i % 2 :][:1], i) for i in range(len(counts))], object)
    lexicon = Lexicon(tokens, np.arange(len(counts)), np.array(counts))
    sampling = Sampling(lexicon, SkipGramSettings(**{"subsample": 0} | settings))
    sampler = kernels().zoo_create_sampler(
        np.arange(len(counts), dtype="i4"), sampling.keep, sampling.types, *sampling.alias_inputs()
    )
    return sampling, [
        one.numpy() for one in kernels().zoo_draw_windows(sampler, elements, 4, 5, 0, 0)
    ]


COUNTS = np.array([5000, 900, 400, 300, 70, 20, 6, 5])


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, COUNTS**0.75),
        ({"noise_power": -0.5}, COUNTS**-0.5),
        ({"noise": "uniform"}, np.ones(8)),
        ({"noise": "log_uniform"}, np.log(np.arange(2, 10) / np.arange(1, 9))),
    ],
)
def test_negatives_follow_the_noise(settings, weights):
    sampling, (distinct, _, _, reaches, noise, _) = drawn(COUNTS, [0] * 40_000, **settings)
    shares = weights / weights.sum()
    assert chisquare(np.bincount(distinct[noise]), shares * len(noise)).pvalue > 0.01
    assert chisquare(np.bincount(reaches)[1:], [10_000] * 4).pvalue > 0.01
    np.testing.assert_allclose(sampling.log_expected(5), np.log(5 * shares), atol=1e-6)


def test_the_correction_equals_tensorflows():
    sampling, _ = drawn(COUNTS, [0], noise="log_uniform")
    theirs = tf.random.log_uniform_candidate_sampler(np.arange(8)[:, None], 1, 5, False, 8)
    np.testing.assert_allclose(
        sampling.log_expected(5), np.log(theirs.true_expected_count[:, 0]), atol=1e-5
    )


def test_typed_negatives_have_the_centres_type():
    elements = np.random.RandomState(0).randint(8, size=300_000, dtype="i4")
    _, (distinct, _, tokens, _, noise, at) = drawn(COUNTS, elements, typed_negatives=True)
    negatives = distinct[noise[at[:, None] + np.arange(5)]]
    assert (negatives % 2 == distinct[tokens][:, None] % 2).all()
    assert set(negatives.reshape(-1)) == set(range(8))


def test_subsampling_follows_word2vecs_formula():
    elements = np.repeat(np.arange(8, dtype="i4"), 20_000)
    _, (distinct, _, tokens, *_) = drawn(COUNTS, elements, subsample=0.01)
    shares = COUNTS / COUNTS.sum()
    kept = np.minimum((np.sqrt(shares / 0.01) + 1) * 0.01 / shares, 1)
    np.testing.assert_allclose(np.bincount(distinct[tokens]) / 20_000, kept, atol=0.01)
