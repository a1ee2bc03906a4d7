import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import every_kind, write_csv
from zoo.data.numbers import bucket_numbers, scale_numbers


def test_ids_are_told_from_numbers_alike_in_frames_and_files(tmp_path):
    random, size = np.random.RandomState(0), 5000
    codes = random.randint(10**4, size=300)
    ids = {
        "user_id": np.arange(size),
        "code7": codes[random.zipf(1.3, size) % 300],
        "city": random.choice(["a", "b"], size),
        "padded": [f"{number:03}" for number in random.randint(500, size=size)],
    }
    numbers = {"price": random.normal(size=size), "visits": random.geometric(0.05, size)}
    frame = pd.DataFrame(ids | numbers | {"click": random.randint(2, size=size)})
    schema = zoo.Schema.infer(frame)
    kinds = {feature.name: feature.kind for feature in schema.features}
    assert kinds == dict.fromkeys(ids, "id") | dict.fromkeys(numbers, "number")
    assert zoo.Schema.infer(write_csv(frame, tmp_path / "a.csv")) == schema


@pytest.mark.parametrize(
    ("cell", "doubt"), [(" 7a", "spaces around it"), ("$3.50", "drop the unit")]
)
def test_text_that_may_not_be_meant_as_an_id_is_pointed_out(cell, doubt):
    with pytest.warns(UserWarning, match=doubt):
        zoo.Schema.infer({"a": [cell] * 2, "y": [0, 1]})


def test_features_and_ignore_choose_the_columns(clicks):
    def names(**choice):
        return [feature.name for feature in zoo.Schema.infer(clicks, "click", **choice).features]

    assert names(features=["ad", "price"]) == ["ad", "price"]
    assert names(ignore=["ad", "price"]) == ["user_id", "site"]
    with pytest.raises(zoo.InputError, match="no column 'prize'; did you mean 'price'"):
        names(ignore=["prize"])
    with pytest.raises(zoo.InputError, match="'click' is the label"):
        names(features=["click"])


def test_yaml_keeps_everything(schema, tmp_path):
    for one in (schema, every_kind()[1]):
        one.save(tmp_path / "schema.yaml")
        assert zoo.Schema.load(tmp_path / "schema.yaml") == one


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("schema: {features: [{name: a, knd: id}]}", "did you mean 'kind'"),
        ("schema: {features: [{name: a, buckets: 4}]}", "`buckets` does not apply to `kind: id`"),
        ("schema: {features: [{name: a, kind: vector}]}", "need a `length`"),
        ("schema: 1\nschema: 2", "line 2: 'schema' is given twice"),
        ("schema: !!python/object/apply:os.getcwd []", "line 1: could not determine"),
        ("version: 99", "format version 99"),
    ],
)
def test_a_bad_config_is_explained(text, message, tmp_path):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(zoo.InputError, match=rf"bad\.yaml.*{message}"):
        zoo.Schema.load(tmp_path / "bad.yaml")


def test_numbers_are_scaled_and_bucketed_as_on_paper():
    feature = zoo.Feature("x", "number", scale="log", center=1, spread=2, buckets=(0.0, 5.0))
    numbers = tf.constant([[np.e**3 - 1], [0], [1 - np.e], [np.nan], [1e30]], tf.float32)
    scaled = scale_numbers(numbers, [feature])[:, 0]
    np.testing.assert_allclose(scaled, [1, -0.5, -1, 0, 10], atol=1e-6)
    assert bucket_numbers(numbers, [feature]).values.numpy().tolist() == [2, 1, 0, -1, 2]
