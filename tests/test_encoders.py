"""The pretrained networks against transformers, and their kernels against stock ops."""

import json
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf

import zoo
from tests.encoders import as_pieces, network_for, oracle, tiny
from tests.support import padded
from zoo.core.errors import InputError, InstallError
from zoo.core.hub import Pretrained
from zoo.layers.encoders.weights import load_weights
from zoo.ops.gelu import gelu
from zoo.ops.layer_norm import layer_norm
from zoo.ops.library import stock_ops
from zoo.ops.mixed_product import multiply_mixed
from zoo.solvers.adamw import AdamW

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
RANDOM = np.random.RandomState(0)


def drawn(*lengths):
    random = np.random.RandomState(sum(lengths))
    return [random.randint(2, 50, length).tolist() for length in lengths]


def loaded(origin):
    found = Pretrained.find(str(origin), ["bert", "distilbert", "t5", "vit"], text=False)
    network = network_for(found.config)
    load_weights(found, network.pretrained_names())
    return network


def bert_gap(origin):
    """The largest, over a batch of mixed lengths, by the kernels and by their twins."""
    ids, ours = drawn(9, 2, 30), loaded(origin)
    types = [[int(at > 4) for at in range(len(some))] for some in ids]
    mask = np.array(padded([[1] * len(some) for some in ids], 0))
    inputs = {"input_ids": np.array(padded(ids, 0)), "attention_mask": mask}
    if ours.kind == "bert":
        inputs["token_type_ids"] = np.array(padded(types, 0))
        theirs = oracle("TFBertModel", origin, add_pooling_layer=False)
    else:
        theirs = oracle("TFDistilBertModel", origin)
    expected, pieces = theirs(inputs).last_hidden_state.numpy(), as_pieces(ids, types)
    with stock_ops():
        twins = ours(pieces)
    gaps = [found - expected[mask == 1] for found in (ours(pieces), twins)]
    gaps.append(ours(pieces, pieces.offsets[:-1]) - expected[:, 0])
    return max(np.abs(one).max() for one in gaps)


def t5_gaps(origin):
    """Of the encoder's states, and of the loss."""
    inputs, targets, ours = drawn(140, 1, 17), drawn(4, 40, 1), loaded(origin)
    mask = np.array(padded([[1] * len(some) for some in inputs], 0))
    expected = oracle("TFT5ForConditionalGeneration", origin)(
        np.array(padded(inputs, 0)), attention_mask=mask, labels=np.array(padded(targets, -100))
    )
    logits, states = ours(as_pieces(inputs), as_pieces(targets)), ours.encode(as_pieces(inputs))[0]
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(as_pieces(targets).ids, logits)
    gaps = states - expected.encoder_last_hidden_state[mask == 1], np.mean(losses) - expected.loss
    return [np.abs(one).max() for one in gaps]


def vit_gap(origin):
    ours = loaded(origin)
    images = np.float32(RANDOM.uniform(-1, 1, [2, ours.size, ours.size, 3]))
    expected = oracle("TFViTModel", origin, add_pooling_layer=False)(images.transpose(0, 3, 1, 2))
    return np.abs(ours(images) - expected.last_hidden_state[:, 0]).max()


@pytest.mark.parametrize(
    ("kind", "gap"),
    [
        ("bert", bert_gap),
        ("distilbert", bert_gap),
        ("t5", t5_gaps),
        ("flan", t5_gaps),
        ("vit", vit_gap),
    ],
)
def test_a_network_equals_that_of_transformers(kind, gap):
    assert np.max(gap(tiny(kind))) < 1e-4


@pytest.mark.slow
def test_a_model_from_the_hub_equals_that_of_transformers():
    assert bert_gap(MINI_LM) < 1e-4


def test_a_long_text_is_read_in_overlapping_windows():
    encoder, (long, short) = loaded(tiny("bert")), drawn(40, 3)
    found = encoder.in_windows(as_pieces([[], long, short]), tf.range(43), [2, 3], 18)
    # A window has room for 16 pieces, and the next starts 12 further on.
    parts = [(long[:16], 0, 14), (long[12:28], 2, 14), (long[24:], 2, 16), (short, 0, 3)]
    expected = [encoder(as_pieces([[2, *ids, 3]]))[1:][begin:end] for ids, begin, end in parts]
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-5)


def values_and_gradients(function, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = function(*inputs)
    upstream = np.float32(np.random.RandomState(1).randint(-3, 4, outputs.shape))
    return [outputs, *tape.gradient(outputs, inputs, tf.constant(upstream))]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x: gelu(4 * x), [[1003, 37]]),
        (lambda x, gamma, beta: layer_norm(x + 3, gamma, beta, 1e-5), [[2000, 37], [37], [37]]),
        (lambda x, gamma: layer_norm(x + 3, gamma, None, 1e-5), [[5, 16], [16]]),
    ],
)
def test_a_kernel_equals_its_twin(function, shapes):
    inputs = [tf.constant(RANDOM.normal(size=shape), tf.float32) for shape in shapes]
    with stock_ops():
        expected = values_and_gradients(function, *inputs)
    for ours, twins in zip(values_and_gradients(function, *inputs), expected, strict=True):
        np.testing.assert_allclose(ours, twins, atol=1e-5 * np.abs(twins).max())


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (201, 1031, 50), (7, 3, 200)])
def test_the_mixed_product_is_exact_on_what_bfloat16_holds(m, k, n, transposed):
    shapes = [m, k], [n, k] if transposed else [k, n], [n]
    inputs = [tf.constant(RANDOM.randint(-9, 9, shape), tf.float32) for shape in shapes]
    ours = values_and_gradients(lambda *x: multiply_mixed(*x, False, transposed), *inputs)
    stock = values_and_gradients(lambda a, b, c: tf.matmul(a, b, False, transposed) + c, *inputs)
    for pair in zip(ours, stock, strict=True):
        np.testing.assert_array_equal(*pair)


def test_the_mixed_product_rounds_as_tensorflow_does():
    values = tf.constant(RANDOM.normal(size=[999, 1]), tf.float32)
    rounded = tf.cast(tf.cast(values, tf.bfloat16), tf.float32)
    np.testing.assert_array_equal(
        multiply_mixed(values, tf.ones([1, 1]), None, False, False), rounded
    )


@pytest.mark.parametrize("accumulate", [1, 3])
def test_adamw_equals_that_of_keras_on_the_mean_gradient(accumulate):
    ours, theirs = (tf.Variable(np.ones([4, 3], "f4")) for _ in range(2))
    optimizer = AdamW(0.1, "", 0.5, accumulate, {})
    stock = zoo.keras.optimizers.AdamW(0.1, 0.5, epsilon=1e-8, global_clipnorm=1, jit_compile=False)
    for scale in (0.1, 5, 0.2):
        gradients = np.float32(RANDOM.normal(0, scale, [accumulate, 4, 3]))
        for gradient in gradients:
            optimizer.apply_gradients([(tf.constant(gradient), ours)])
        stock.apply_gradients([(tf.constant(gradients.mean(0)), theirs)])
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("accumulate", [1, 2])
def test_the_rate_warms_up_and_falls_and_spares_unused_rows(accumulate):
    rows, optimizer = tf.Variable(np.ones([2, 1], "f4")), AdamW(1, "", 0.01, accumulate, {})
    optimizer._create_all_weights([rows])
    optimizer.plan(20 * accumulate)
    path, gradient = [1], tf.IndexedSlices(tf.fill([2, 1], -0.1), tf.constant([1, 1]))
    for _ in range(20 * accumulate):  # Adam moves by its rate, when the gradient stays the same.
        optimizer.apply_gradients([(gradient, rows)])
        path.append(float(rows[1, 0]))
    rates = [0.5, *np.arange(18, 0, -1) / 18, 0.02]
    np.testing.assert_allclose(np.diff(path[::accumulate]), rates, atol=1e-4)
    assert rows[0, 0] == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", {"model_type": "gpt2"}, "architecture 'gpt2', and here it must be one of"),
        ("config.json", {"num_hidden_layers": 3}, "its weights lack encoder.layer.2"),
        ("config.json", {"vocab_size": 99}, "another shape than its config.json says"),
        ("config.json", "{", "config.json is damaged"),
        ("config.json", None, "has no config.json"),
        ("model.safetensors", None, "Pickled weights are not read"),
        ("model.safetensors", "cut", "model.safetensors is damaged"),
        ("tokenizer.json", "{}", "tokenizer.json: this is no tokenizer"),
    ],
)
def test_a_faulty_folder_gets_a_message(name, content, message, tmp_path):
    path = shutil.copytree(tiny("bert"), tmp_path / "model") / name
    if isinstance(content, dict):
        content = json.dumps(json.loads(path.read_text()) | content)
    path.write_text(content) if content else path.unlink()
    with pytest.raises(InputError, match=message):
        zoo.models.Bert(zoo.Schema((), ["y"], texts=["text"]), encoder=path.parent).build_weights()


def test_no_network_and_no_extra_get_messages(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"hub cannot be reached.*copy the model's files"):
        Pretrained.find("nobody/nothing", ["bert"])
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InstallError, match="need tokenizers, which is in the extra `text`"):
        Pretrained.find(str(tiny("bert")), ["bert"])
