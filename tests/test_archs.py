"""The newer architectures of `deepctr`, against their papers' formulas."""

import warnings

import numpy as np
import pytest

import zoo
from tests.support import every_kind, read, small_model
from zoo.data.inputs import open_source
from zoo.data.numbers import measure_numbers
from zoo.layers.autoint import FieldAttention
from zoo.layers.cin import CompressedInteractions
from zoo.layers.dlrm import DLRM
from zoo.layers.features import Features


@pytest.fixture(scope="module")
def features():
    frame, schema = every_kind(7)
    model = small_model(measure_numbers(schema, open_source(frame)), init_scale=1)
    pulled = model.embedder.pull(read(frame, model.schema)[0], model.schema, training=True)
    return Features(pulled.schema, pulled.batch, pulled.blocks)


def test_cin_sums_each_layer_of_weighted_products(features):
    layer, fields = CompressedInteractions([3, 2, 4]), features.stacked().numpy()
    found, vectors, sums = layer(features), fields, []
    for kernel in layer.kernels:
        vectors = np.einsum("ijh,sid,sjd->shd", kernel.numpy(), vectors, fields)
        sums.append(vectors.sum(2))
    np.testing.assert_allclose(found, np.concatenate(sums, 1), atol=1e-4)


def test_dlrm_gives_its_top_each_pairs_dot_product(features):
    layer = DLRM([5])
    found = layer(features)
    numbers = np.c_[features.concat()[:, -3:], np.ones(7)].astype("f4")
    bottom = layer.bottom(numbers).numpy()
    fields = np.concatenate([features.stacked(), bottom[:, None]], 1)
    dots = np.einsum("sid,sjd->sij", fields, fields)[
        (slice(None), *np.triu_indices(fields.shape[1], 1))
    ]
    np.testing.assert_allclose(found, layer.top(np.c_[dots, bottom]), atol=1e-5)


def test_autoint_attends_within_each_sample(features):
    layer, fields = FieldAttention(1, 1), features.stacked().numpy()
    found = layer(features)
    queries, keys, values = np.split(fields @ layer.projections[0].kernel.numpy(), 3, axis=2)
    weights = np.exp(queries @ keys.transpose(0, 2, 1) / 2)
    attended = weights / weights.sum(2, keepdims=True) @ values
    expected = np.maximum(attended + fields @ layer.residuals[0].kernel.numpy(), 0)
    np.testing.assert_allclose(found, expected.reshape(7, -1), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("arch", ["dlrm", "xdeepfm", "masknet", "finalmlp"])
def test_added_features_leave_the_scores_as_they_were(arch, tmp_path):
    frame, schema = every_kind()
    old = small_model(schema.with_only(schema.features[1:-1]), arch=arch, learning_rate=0.02)
    old.fit(frame, epochs=2, verbose=0)
    old.save(tmp_path / "old")
    new = small_model(schema, arch=arch, learning_rate=0.02)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "the added features")
        new.warm_start(tmp_path / "old", frame)
    np.testing.assert_allclose(new.predict(frame), old.predict(frame), atol=1e-5)


def test_a_layers_refusal_comes_without_kerass_wrapping():
    with pytest.raises(zoo.InputError, match=r"^heads: 3 does not divide"):
        small_model(zoo.Schema([zoo.Feature("a")], ["y"]), arch="autoint", heads=3).summary()
