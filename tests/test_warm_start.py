import json
import shutil
import warnings

import numpy as np
import pytest

import zoo
from tests.support import embeddings, every_kind, small_model
from zoo.embedding.table import VOCABULARY
from zoo.generated import click_log


class Concatenating(zoo.Model):
    def __init__(self, schema, **settings):
        layers = [zoo.keras.layers.Dense(5, "tanh"), zoo.keras.layers.Dense(1)]
        super().__init__(schema, zoo.keras.Sequential(layers), **settings)


MODELS = {
    "deepfm": small_model,
    "dcn": lambda schema: small_model(schema, arch="dcn_v2", cross_rank=3),
    "full dcn": lambda schema: small_model(schema, arch="dcn_v2", cross_rank=0),
    "din": lambda schema: zoo.models.DIN(schema.with_feature("seen", combiner="mean", length=None)),
    "lr": zoo.models.LogisticRegression,
    "own": Concatenating,
}


def trained(make, schema, frame, path):
    model = make(schema)
    model.fit(frame, batch_size=20, epochs=1, verbose=0)
    model.save(path)
    return model


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow
def test_added_features_change_no_score_and_then_learn(name, tmp_path):
    frame, schema = every_kind()
    fewer = schema.with_only([f for f in schema.features if f.name not in ("user", "place")])
    old = trained(MODELS[name], fewer, frame, tmp_path / "old")
    grown = schema.with_feature("item", statistics=10).replace(crosses=[["item", "tags"]])
    new = MODELS[name](grown)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        new.warm_start(tmp_path / "old", frame.assign(price=frame["price"] * 9))
    np.testing.assert_allclose(new.predict(frame), old.predict(frame), atol=1e-6)
    assert (new.schema["price"], new.steps) == (old.schema["price"], old.steps)
    assert new.optimizer.iterations == old.optimizer.iterations
    new.fit(frame, batch_size=20, verbose=0)
    assert abs(new.predict(frame) - new.predict(frame.assign(user=None))).max() > 1e-6


@pytest.mark.parametrize("name", ["deepfm", "dcn"])
def test_a_swapped_feature_counts_as_missing(name, tmp_path):
    frame, schema = every_kind()
    old = trained(MODELS[name], schema, frame, tmp_path / "old")
    new = MODELS[name](schema.with_only([*schema.features[1:], zoo.Feature("city")]))
    new.warm_start(tmp_path / "old")
    if name == "deepfm":  # In a cross network, even a column of zeros is passed on.
        found = new.predict(frame.assign(city=1))
        np.testing.assert_allclose(found, old.predict(frame.assign(user=None)), atol=1e-6)
    np.testing.assert_array_equal(embeddings(new, "item", [1, 2]), embeddings(old, "item", [1, 2]))
    numbers = [np.bincount(one.get_weights()[-1][:, VOCABULARY]).tolist() for one in (old, new)]
    assert numbers[1] == numbers[0][1:]
    kernels = [one.deep.tower.stack[0].kernel for one in (old, new)]
    before, after = (m.optimizer.get_slot(k, "v") for m, k in zip((old, new), kernels, strict=True))
    np.testing.assert_array_equal(after[:16], before[4:20])


def test_a_feature_that_cannot_enter_at_zero_is_reported(tmp_path):
    frame, schema = every_kind()
    trained(small_model, schema, frame, tmp_path / "old")
    new = small_model(schema.with_only([*schema.features, zoo.Feature("last", vocabulary="item")]))
    with pytest.warns(UserWarning, match="change scores by up to"):
        new.warm_start(tmp_path / "old", frame.assign(last=frame["item"]))


def test_the_next_day_from_the_command_line(cli, clicks, clicks_csv, tmp_path):
    first, second = tmp_path / "monday", tmp_path / "tuesday"
    cli("deepctr train", train=clicks_csv, model_dir=first, ignore="site", embed_size=3, arch="fm")
    later = click_log(4000, seed=1).drop(columns=["chance", "user_id"])
    later.assign(price=later["price"] * 2).to_csv(tmp_path / "later.csv", index=False)
    flags = {"train": tmp_path / "later.csv", "model_dir": second, "init_checkpoint": first}
    flags |= {"add_features": "site", "ignore": "user_id"}
    done = cli("deepctr train", **flags)
    assert "Added: site. Removed: user_id." in done.err
    old, new = zoo.load_model(first), zoo.load_model(second)
    assert (new.settings, new.schema["price"]) == (old.settings, old.schema["price"])
    assert json.loads(done.out)["step"] == 2 * old.steps
    shutil.rmtree(first)
    assert "nothing to do" in cli("deepctr train", **flags).err
