"""Several steps in one call give what one step at a time gives."""

import math

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tf_keras as keras

import zoo
from tests.support import assert_same_model, every_kind, small_model
from zoo.artifacts.history import RunHistory
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import TrainingError
from zoo.engine import bursts
from zoo.engine.callback import Callback
from zoo.solvers.gradient import GradientSolver

SCHEMA = zoo.Schema([zoo.Feature("id"), zoo.Feature("x", "number", scale="none")], ["y"])
FRAME = pd.DataFrame({"id": np.arange(480) % 7, "x": np.arange(480) / 480, "y": np.arange(480) % 2})


@pytest.fixture(autouse=True)
def no_deadline(monkeypatch):
    monkeypatch.setattr(bursts, "_SECONDS", 3600.0)


class Calls(Callback):
    def __init__(self, every=math.inf):
        super().__init__()
        self.every, self.steps = every, []

    def steps_until_due(self):
        return self.every

    def on_train_batch_end(self, batch, logs):
        self.steps.append(self.model.steps)


def test_the_weights_and_the_logs_are_those_of_single_steps(monkeypatch):
    frame, schema = every_kind(480)
    models, logs, calls = [], [], [Calls(25), Calls(25)]
    for fewest, watch in zip((32, math.inf), calls, strict=True):
        monkeypatch.setattr(GradientSolver, "bursts_pay_from", fewest)
        models.append(model := small_model(schema, dropout=0.2, store="flat"))
        model.compile(metrics=["auc", keras.metrics.Precision(name="precision")])
        logs.append(model.fit(frame, batch_size=8, epochs=2, verbose=0, callbacks=[watch]).history)
    assert calls[0].steps == [25, 50, 60, 85, 110, 120] and calls[1].steps == [*range(1, 121)]
    assert_same_model(*models)
    assert logs[0] == logs[1] and "precision" in logs[0]


def test_only_a_callback_with_step_hooks_gets_every_step():
    model, calls, seen = small_model(SCHEMA, store="flat"), Calls(), []
    by_epoch = keras.callbacks.EarlyStopping("loss")
    model.fit(FRAME, batch_size=12, epochs=1, verbose=0, callbacks=[calls, by_epoch])
    assert calls.steps == [40]

    def stop_at_third(batch, logs):
        seen.append(batch)
        model.stop_training = batch == 2

    hook = keras.callbacks.LambdaCallback(on_batch_end=stop_at_third)
    model.fit(FRAME, batch_size=12, epochs=1, verbose=0, callbacks=[hook])
    assert seen == [0, 1, 2] and model.steps == 43


def test_a_burst_ends_at_a_loss_that_is_not_finite():
    frame = FRAME.assign(x=np.where(np.arange(480) // 12 == 4, 3e38, 0.5))
    model = small_model(SCHEMA, store="flat")
    with pytest.raises(TrainingError, match=r"at step (\d+) of") as raised:
        model.fit(frame, batch_size=12, epochs=1, shuffle=False, verbose=0)
    assert model.steps in (5, 6) and f"at step {model.steps} of" in str(raised.value)


def test_a_reader_s_error_comes_out_plain():
    def rows():
        for number in range(40):
            yield {"id": [1, 2], "x": [0.5, 0.5], "y": [0, 7 if number == 30 else 1]}

    spec = {
        n: tf.TensorSpec([2], t) for n, t in (("id", tf.int64), ("x", tf.float32), ("y", tf.int64))
    }
    data = tf.data.Dataset.from_generator(rows, output_signature=spec)
    model = small_model(SCHEMA, store="flat")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GradientSolver, "bursts_pay_from", 0)
        with pytest.raises(zoo.InputError, match=r"^column `y`: a value is not a label"):
            model.fit(data, epochs=1, verbose=0)
    assert model.steps > 1


def test_tensorboard_gets_the_steps_that_it_writes_at(tmp_path):
    for frequency, calls in (("epoch", 1), (10, 40)):
        board, watch = keras.callbacks.TensorBoard(tmp_path, update_freq=frequency), Calls()
        model = small_model(SCHEMA, store="flat")
        model.fit(FRAME, batch_size=12, epochs=1, verbose=0, callbacks=[watch, board])
        assert len(watch.steps) == calls


class TwoLayers(zoo.Model):
    def __init__(self):
        super().__init__(SCHEMA, store="flat", embed_size=2)
        self.a, self.b = keras.layers.Dense(1), keras.layers.Dense(1)

    def call(self, features):
        return self.a(features.concat()) + self.b(features.concat())


def test_only_the_layers_that_are_trainable_now_are_trained_and_averaged():
    model, kernels = TwoLayers(), []
    model.b.trainable = False

    def change(epoch, logs):
        kernels.append([model.a.kernel.numpy(), model.b.kernel.numpy()])
        model.a.trainable, model.b.trainable = epoch > 0, True

    hook = keras.callbacks.LambdaCallback(on_epoch_end=change)
    model.fit(FRAME, batch_size=8, epochs=3, verbose=0, callbacks=[hook])
    moves = np.abs(np.diff(kernels, axis=0)).max(axis=(2, 3))  # By later epoch and layer.
    assert (moves > 0).tolist() == [[False, True], [True, True]] and moves.max() < 0.1


def test_a_task_without_training_scores_runs_in_bursts(tmp_path):
    (tmp_path / "tags.conll").write_text("Ann B-PER\nsings O\n\n" * 64)
    model, calls = (
        zoo.models.Tagger(zoo.Schema.infer(tmp_path / "tags.conll"), hidden_units=[4]),
        Calls(),
    )
    model.fit(tmp_path / "tags.conll", batch_size=2, epochs=1, verbose=0, callbacks=[calls])
    assert calls.steps == [32]


def test_a_run_saves_at_its_round_steps_and_resumes_exactly(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("zoo.runs.history._MOST_POINTS", 4)
    FRAME.to_csv(tmp_path / "log.csv", index=False)
    run = ModelDir(tmp_path / "run")
    flags = {"train": tmp_path / "log.csv", "label": "y", "model_dir": run.path, "batch_size": 8}
    flags |= {"epochs": 1, "checkpoint_steps": 23, "keep_checkpoints": 9, "store": "flat"}
    cli("deepctr train", **flags)
    assert run.steps() == [23, 46, 60]
    whole, loss = zoo.load_model(run.path), RunHistory.of(run).epochs[0]["loss"]
    for step in (46, 60):
        run.set_aside(run.checkpoint(step))
    run.update(finished=False)
    assert "Resuming from step 23" in cli("deepctr train", **flags).err
    assert_same_model(zoo.load_model(run.path), whole)
    assert RunHistory.of(run).epochs[0]["loss"] == loss
