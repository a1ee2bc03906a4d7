"""The defaults that adapt to the data: forgetting, averaging, and the number of epochs."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import STORED_RUNS, assert_same_model, embeddings, every_kind, small_model
from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.model_dir import ModelDir
from zoo.data.fingerprints import fingerprints
from zoo.data.inputs import open_source
from zoo.data.parsed import Parsed
from zoo.data.reader import BatchReader
from zoo.data.units import Order
from zoo.embedding.forgetting import forget_rare_ids
from zoo.models.epochs import hold_back, usual_unless_beaten
from zoo.runs.checkpoints import KeepCheckpoints
from zoo.runs.publishing import KeepPublishing

SCHEMA = zoo.Schema([zoo.Feature("user"), zoo.Feature("item")], ["click"])


def tastes(samples, seed=0):
    """A user likes the items of one kind, so neither id says anything alone."""
    random = np.random.RandomState(seed)
    user, item = random.randint(150, size=[2, samples])
    return pd.DataFrame({"user": user, "item": item, "click": 1 * (user % 3 == item % 3)})


def strangers(samples, seed=0):
    """Each user comes once, so that their ids can only be learned by heart."""
    random = np.random.RandomState(seed)
    item = random.randint(10, size=samples)
    click = random.binomial(1, np.where(item % 2, 0.3, 0.7))
    return pd.DataFrame({"user": seed * samples + np.arange(samples), "item": item, "click": click})


def test_a_row_shrinks_by_how_often_it_was_seen():
    frame = pd.DataFrame({"user": [1, 2, 2, 2], "item": 5, "click": [0, 1, 1, 0]})
    model = small_model(SCHEMA, store="flat")
    model.fit(frame, verbose=0)
    users, items = embeddings(model, "user", [1, 2]), embeddings(model, "item", [5])
    forget_rare_ids(model.embedder, 3, spared=["item"])
    np.testing.assert_allclose(embeddings(model, "user", [1, 2]), users * [[1 / 4], [3 / 6]], 1e-6)
    np.testing.assert_array_equal(embeddings(model, "item", [5]), items)


def test_a_later_label_learns_faster_and_forgets_more():
    frame = pd.DataFrame({"user": [2, 2, 2], "click": [0, 1, 1], "buy": [0, 0, 1]})
    schema = zoo.Schema([zoo.Feature("user")], ["click", "buy"])
    model = zoo.models.MMoE(schema, store="flat")
    model.fit(frame, verbose=0)
    table = model.tables[0]

    def weights():
        rows = np.concatenate([rows for _, rows in table.scan()])
        return [one.copy() for one in table.weights_in(rows)][-2:]

    first, later = weights()
    forget_rare_ids(model.embedder, 3, spared=[])
    np.testing.assert_allclose(weights(), [first * 3 / (3 + 3), later * 3 / (3 + 8 * 3)], 1e-6)
    shared, *_, first, later = (part.optimizer.learning_rate for part in table.parts)
    assert (first, later) == pytest.approx((shared, 10 * shared))


@pytest.mark.slow
def test_more_epochs_do_not_learn_rare_ids_by_heart():
    def loss(**settings):
        model = zoo.models.DeepCTR(SCHEMA, store="flat", **settings)
        model.fit(strangers(4000), epochs=5, batch_size=50, verbose=0)
        return model.evaluate(strangers(4000), verbose=0)[0], model.history.history["loss"][-1]

    best_possible = -0.7 * np.log(0.7) - 0.3 * np.log(0.3)
    assert loss(forget=0)[1] < 0.3
    assert loss()[1] == pytest.approx(best_possible, abs=0.03)


def test_what_was_learned_from_other_data_is_kept(tmp_path):
    model = small_model(SCHEMA, store="flat")
    model.fit(strangers(300), verbose=0)
    before = embeddings(model, "user", range(300))
    model.save(tmp_path / "first")
    for one in (model, zoo.load_model(tmp_path / "first")):
        with pytest.warns(zoo.NotLearningWarning, match="second epoch"):
            one.fit(strangers(300, seed=1), epochs=3, initial_epoch=1, verbose=0)
        np.testing.assert_array_equal(embeddings(one, "user", range(300)), before)


def test_an_epoch_ends_on_the_average_of_its_last_weights():
    model, snapshots = small_model(SCHEMA, store="flat"), []

    def note(batch, logs):
        common = embeddings(model, "item", [7]).ravel()
        snapshots.append(np.r_[model.deep.head.kernel.numpy().ravel(), common])

    watch = zoo.keras.callbacks.LambdaCallback(on_batch_end=note)
    model.fit(strangers(1800).assign(item=7), batch_size=30, verbose=0, callbacks=[watch])
    expected = pd.DataFrame(snapshots).ewm(alpha=1 / 8, adjust=False).mean().iloc[-1]
    note(0, {})
    np.testing.assert_allclose(snapshots[-1], expected, atol=1e-6)
    assert np.abs(snapshots[-1] - snapshots[-2]).max() > 1e-3


def users_trained_and_held(frame):
    parsed = Parsed.of(open_source(frame), SCHEMA, Order(), 10**9)
    return [
        np.concatenate([b.tables[0].lists.values[: len(b.weights)] for b in reader.read()])
        for reader in (BatchReader(one, SCHEMA, 500) for one in parsed.hold_back(0))
    ]


def test_a_slice_is_held_back_and_no_sample_is_lost():
    train, held = users_trained_and_held(frame := strangers(3000))
    assert sorted([*train, *held]) == list(range(3000)) and 380 < len(held) < 520
    assert Parsed.of(open_source(frame), SCHEMA, Order(), 10_000) is None


def test_the_slice_has_no_copy_of_a_training_sample_unless_copies_are_the_rule():
    frame = strangers(3000)
    train, held = users_trained_and_held(pd.concat([frame, *[frame[:100].assign(click=1)] * 9]))
    assert len(train) + len(held) == 3900 and len(held) > 380 and not {*train} & {*held}
    train, held = users_trained_and_held(frame.assign(user=np.arange(3000) % 20))
    assert len(held) > 380 and {*held} <= {*train}


def test_samples_have_one_fingerprint_only_if_every_feature_is_the_same():
    random = np.random.RandomState(0)
    choices = {"a": [1, 2], "b": [1, 2], "tags": ["", "1", "1,2", "1,1"], "x": [0, 0.5, np.nan]}
    frame = pd.DataFrame({name: random.choice(some, 1000) for name, some in choices.items()})
    features = [zoo.Feature("tags", "ids", separator=","), zoo.Feature("x", "number")]
    schema = zoo.Schema([*SCHEMA.features, *features], ["click"])
    frame = frame.rename(columns={"a": "user", "b": "item"})
    reader = BatchReader(open_source(frame.assign(click=np.arange(1000) % 2)), schema, 300)
    found = np.concatenate([fingerprints(batch) for batch in reader.read()])
    expected = frame.groupby(list(frame), sort=False, dropna=False).ngroup()
    np.testing.assert_array_equal(pd.factorize(found)[0], expected)


@pytest.mark.slow
def test_it_takes_the_epochs_that_help_and_its_trial_leaves_no_trace():
    chosen, told = (zoo.models.DeepCTR(SCHEMA, store="flat") for _ in range(2))
    epochs = len(chosen.fit(tastes(6000), batch_size=64, verbose=0).epoch)
    told.fit(tastes(6000), batch_size=64, epochs=epochs, verbose=0)
    assert_same_model(chosen, told)
    assert epochs > 2 and chosen.evaluate(tastes(2000, 1), verbose=0)[1] > 0.95


@pytest.mark.slow
def test_a_run_resumes_with_the_epochs_that_it_chose(cli, tmp_path):
    tastes(6000).to_csv(tmp_path / "log.csv", index=False)
    run = ModelDir(tmp_path / "run")
    flags = {"train": tmp_path / "log.csv", "model_dir": run.path, "batch_size": 64}
    flags |= {"checkpoint_steps": 50, "keep_checkpoints": 100}
    assert "held back" in cli("deepctr train", **flags).err
    whole = zoo.load_model(run.path)
    for step in run.steps()[3:]:  # The third lies within the second epoch.
        run.set_aside(run.checkpoint(step))
    run.update(finished=False)
    assert "held back" not in cli("deepctr train", **flags).err
    assert_same_model(zoo.load_model(run.path), whole)


@pytest.mark.slow
def test_validation_data_chooses_the_epoch(cli, tmp_path):
    for name, seed in (("train", 0), ("valid", 1)):
        tastes(4000, seed).to_csv(tmp_path / name, index=False)
    files = {name: tmp_path / name for name in ("train", "valid", "model_dir")}
    summary = json.loads(cli("deepctr train", **files, batch_size=100, store="flat").out)
    assert summary["epoch"] > 2 and summary["val_auc"] > 0.9


@pytest.mark.parametrize(
    "curve, epochs",
    [
        ([1.0, 1.001, 1.002], 3),
        ([1.0, 1.01, 1.02], 1),
        ([1.1, 1.0, 1.001, 1.003], 4),
        ([1.1, 1.1, 1.1, 1.0, 0.999, 0.997], 4),
        ([1.1, 1.1, 1.1, 1.0, 0.999, 0.995], 6),
        ([-1.0, -1.01, -1.0, -0.99], 2),
    ],
)
def test_the_usual_epochs_are_taken_unless_others_are_clearly_better(curve, epochs):
    """Over 10,000 samples, chance accounts for 0.4% of the loss."""
    assert usual_unless_beaten(curve, np.argmin(curve) + 1, 10_000) == epochs


def test_large_sets_keep_one_pass():
    solver = small_model(SCHEMA).solver
    assert [solver.epochs_to_try(size) for size in (10**5, 2 * 10**6, 10**7)] == [20, 10, 0]


def test_a_stored_run_keeps_the_defaults_of_its_time(tmp_path):
    old = zoo.load_model(shutil.copytree(STORED_RUNS / "mmoe", tmp_path / "run"))
    assert (old.settings.defaults_version, old.settings.forgetting, old.own) == (1, 0, None)
    assert old.tables[0].parts[0].optimizer.initial_accumulator == 0.1
    old.save(tmp_path / "again")
    assert zoo.load_model(tmp_path / "again").settings.defaults_version == 1


def test_a_new_model_loads_the_weights_of_a_run_without_embeddings_by_label():
    old = zoo.load_model(STORED_RUNS / "mmoe")
    settings = old.settings.to_dict(defaults=False)
    del settings["defaults_version"], settings["own_embed_size"]
    new = zoo.models.MMoE(old.schema, **settings)
    new.load_weights(STORED_RUNS / "mmoe")
    for model in (new, old):
        model.fit(STORED_RUNS / "log.csv", verbose=0)
    assert_same_model(new, old)


def test_a_new_model_goes_on_with_the_rates_and_forgetting_of_version_2():
    old = zoo.load_model(STORED_RUNS / "ple")
    settings = old.settings.to_dict(defaults=False)
    assert settings.pop("defaults_version") == 2
    new = zoo.models.PLE(old.schema, **settings)
    assert new.tables[0].parts != old.tables[0].parts
    new.load_weights(STORED_RUNS / "ple")
    for model in (new, old):
        model.fit(STORED_RUNS / "log.csv", epochs=2, verbose=0)
    assert_same_model(new, old)


def test_a_model_is_not_left_halfway_through_relearning(tmp_path):
    frame, model = strangers(100), small_model(SCHEMA, store="flat")
    model.fit(frame, batch_size=10, steps_per_epoch=6, epochs=2, verbose=0)
    assert not model.is_relearning

    def stop(batch, logs):
        model.stop_training = True

    with pytest.warns(zoo.NotLearningWarning, match="stopped within an epoch"):
        hook = zoo.keras.callbacks.LambdaCallback(on_batch_end=stop)
        model.fit(frame, batch_size=10, verbose=0, callbacks=[hook])
    model.save(tmp_path / "cut")
    with pytest.warns(zoo.NotLearningWarning, match="saved within an epoch"):
        zoo.load_model(tmp_path / "cut")


@pytest.mark.slow
def test_an_unfinished_run_is_used_and_published_as_its_last_epoch_left_it(
    cli, tmp_path, monkeypatch
):
    strangers(100).to_csv(tmp_path / "log.csv", index=False)
    published, save = [], KeepCheckpoints.save_if_due

    def save_or_fail(keeper):
        save(keeper)
        if keeper.model.steps == 24:
            raise zoo.TrainingError("cut")

    monkeypatch.setattr(KeepCheckpoints, "save_if_due", save_or_fail)
    monkeypatch.setattr(
        KeepPublishing, "publish_if_due", lambda it: published.append(it.model.steps)
    )
    flags = {"train": tmp_path / "log.csv", "model_dir": tmp_path / "run", "batch_size": 10}
    flags |= {"publish": tmp_path / "served", "publish_seconds": 0}
    cli("deepctr train", fails=True, epochs=3, checkpoint_steps=2, **flags)
    assert ModelDir(tmp_path / "run").steps() == [20, 22, 24]
    assert zoo.load_model(tmp_path / "run").steps == 20
    assert sorted({*published}) == [*range(1, 11), 20]


@pytest.mark.slow
def test_the_trial_takes_only_the_validation_steps():
    endless = tf.data.Dataset.from_tensors(dict(strangers(50))).repeat()
    model = small_model(SCHEMA, store="flat")
    history = model.fit(strangers(60), validation_data=endless, validation_steps=1, verbose=0)
    assert len(history.history["val_loss"]) == len(history.epoch) > 0


def test_the_slice_is_weighted_for_dropped_negatives():
    parsed = Parsed.of(open_source(strangers(500)), SCHEMA, Order(), 10**9)
    _, held = hold_back(small_model(SCHEMA, negative_rate=0.25), parsed, (1.0, 3.0))
    (batch,) = BatchReader(held, SCHEMA, 500).read()
    np.testing.assert_array_equal(batch.weights, np.where(batch.labels[:, 0], 3, 4))


@pytest.mark.slow
def test_a_trial_takes_every_kind_of_feature_and_spares_given_vectors():
    frame, schema = every_kind(5000)
    vectors = pd.DataFrame(np.eye(4, dtype="f4"), index=["0", "1", "2", "99"])
    model = small_model(schema.with_feature("item", init_from=vectors), learning_rate=0.03)
    assert len(model.fit(frame, sample_weight=np.ones(5000), batch_size=100, verbose=0).epoch) > 1
    np.testing.assert_array_equal(embeddings(model, "item", [99]), [[0, 0, 0, 1]])


def test_a_refused_checkpoint_of_other_defaults_leaves_the_model_as_it_was():
    old, log = zoo.load_model(STORED_RUNS / "mmoe"), STORED_RUNS / "log.csv"
    model = zoo.models.MMoE(old.schema, hidden_units=3, store="flat")
    model.fit(log, epochs=1, verbose=0)
    before = model.predict(log)
    with pytest.raises(zoo.InputError, match="does not fit"):
        model.load_weights(STORED_RUNS / "mmoe")
    np.testing.assert_array_equal(model.predict(log), before)
    assert model.settings.defaults_version == 3


def test_drop_below_counts_the_samples_of_one_epoch_without_forgetting_too(tmp_path):
    frame = pd.DataFrame({"user": [1, 2, 2, 3, 3, 3], "click": [0, 1] * 3})
    model = small_model(zoo.Schema([zoo.Feature("user")], ["click"]), forget=0, store="flat")
    model.fit(frame, epochs=3, verbose=0)
    model.export(tmp_path / "export", drop_below=3)
    has_rows = LoadedExport(tmp_path / "export").has_rows("user", np.arange(1, 4))
    assert has_rows.tolist() == [False, False, True]
