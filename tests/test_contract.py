"""What every model must do: learn a planted signal, resume exactly, and export what it predicts."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.encoders import reviews, tiny
from tests.support import assert_same_model, padded, served_lists, topic_sentences, write_csv
from zoo.artifacts.model_dir import ModelDir
from zoo.generated import view_log
from zoo.models.registry import MODELS

SMALL = {"embed_size": 8, "hidden_units": 8, "dropout": 0.1, "learning_rate": 0.02}
HISTORY = SMALL | {"history": "seen:item", "group": "user"}
# By name: the command, its flags, and the figures that it must reach.
CASES = {
    "deepctr": ("deepctr", SMALL | {"group": "user"}, ["auc"]),
    "rocket": ("deepctr", SMALL | {"hidden_units": 21, "light_units": 4}, ["auc"]),
    **{
        arch: ("deepctr", SMALL | {"arch": arch}, ["auc"])
        for arch in ("dlrm", "xdeepfm", "autoint", "masknet", "finalmlp")
    },
    "bst": ("bst", HISTORY, ["auc"]),
    "din": ("din", HISTORY | {"attention_units": 8, "light_units": 4}, ["auc"]),
    "dien": ("dien", HISTORY, ["auc"]),
    "regression": ("din", HISTORY | {"label": "click", "task": "regression"}, ["pearson"]),
    "multiclass": ("dien", HISTORY | {"label": "click", "task": "multiclass"}, ["accuracy"]),
    "esmm": (
        "esmm",
        SMALL | {"label": "click,buy", "group": "user"},
        ["auc", "buy/auc", "buy_given_click/auc"],
    ),
    "mmoe": (
        "mmoe",
        SMALL | {"label": "click,buy", "experts": 2, "expert_units": 8},
        ["click/auc", "buy/auc"],
    ),
    "ple": (
        "ple",
        SMALL | {"label": "click,buy", "expert_units": 8, "levels": 2},
        ["click/auc", "buy/auc"],
    ),
    "lr": ("lr", {}, ["auc"]),
    "rank": ("rank", {"group": "user"}, ["mrr"]),
    "skipgram": ("skipgram", {"embed_size": 16, "subsample": 0, "batch_size": 3000}, ["pair_auc"]),
    "tagger": ("tagger", SMALL | {"batch_size": 30}, ["f1"]),
}
RETRIEVAL = {
    "twotower": {"hidden_units": 16},
    "sasrec": {"blocks": 1},
    "tdm": {"hidden_units": 16, "beam": 40, "relearn_epochs": 1, "level_negatives": 8},
}
# T5 is under the same contract in test_t5.py, as its data is a corpus.
ENCODERS = {"bert": {"text": "review", "label": "y", "features": "shop"}, "tagger": {}}
QUICK = ("deepctr", "lr", "skipgram")  # One for each kind of step.


def impressions(samples, seed):
    """Even items are clicked, and the first ten are then bought."""
    random = np.random.RandomState(seed)
    user, item = np.arange(samples) // 5, random.randint(20, size=samples)
    click = random.random_sample(samples) < np.where(item % 2, 0.05, 0.95)
    buy = click & (random.random_sample(samples) < np.where(item < 10, 0.95, 0.05))
    seen = [list(range(one % 7, one % 7 + one % 4)) for one in user]
    return pd.DataFrame(
        {
            "click": 1 * click,
            "buy": 1 * buy,
            "user": user,
            "item": [f"i{one}" for one in item],
            "seen": seen,
        }
    )


def write_data(command, folder):
    """Writes `train` and `test`. Returns the flags of training, and a frame of inputs to score."""
    if command == "skipgram":
        (folder / "train").write_text("\n".join(map(" ".join, topic_sentences(2000))))
        return {}, pd.DataFrame(
            {"token": ["a:304", "a:304", "new"], "context": ["b:305", "b:705", "a:304"]}
        )
    if command == "tagger":
        random, tags = (
            np.random.RandomState(0),
            {"x": "x O", "y": "y O", "p": "a B-P\nb I-P", "q": "b B-Q"},
        )
        sentences = [
            "\n".join(tags[one] for one in random.choice(list(tags), 4)) for _ in range(600)
        ]
        (folder / "train").write_text("\n\n".join(sentences))
        longer = map("\n".join, zip(sentences[:100], sentences[100:200], strict=True))
        (folder / "test").write_text("\n\n".join(longer))
        return {}, pd.DataFrame({"text": ["xaby", "", "bz"]})
    for seed, name in enumerate(["train", "test"]):
        frame = impressions(2000, seed)
        write_csv(
            frame if command in ("esmm", "mmoe", "ple") else frame.drop(columns="buy"),
            folder / name,
        )
    return {"batch_size": 100}, frame[:20].drop(columns=["click", "buy"])


def test_every_model_is_under_contract():
    commands = {command for command, _, _ in CASES.values()}
    assert {*commands, *RETRIEVAL, *ENCODERS, "t5"} == MODELS.keys()


@pytest.mark.parametrize(
    "name", [pytest.param(one, marks=[pytest.mark.slow] * (one not in QUICK)) for one in CASES]
)
def test_it_learns_resumes_and_exports(name, cli, tmp_path):
    command, flags, figures = CASES[name]
    own, inputs = write_data(command, tmp_path)
    run = ModelDir(tmp_path / "run")
    flags = own | flags | {"train": tmp_path / "train", "model_dir": run.path, "store": "flat"}
    flags |= {"epochs": 2, "checkpoint_steps": 9, "keep_checkpoints": 100}
    if command == "skipgram":  # Its threads race, and a block of 3,000 tokens has only one.
        assert flags["batch_size"] < 4096
    summary = json.loads(cli(f"{command} train", **flags).out)
    if command != "skipgram":  # Its figure is of pairs that it held out itself.
        summary = json.loads(cli(f"{command} eval", model_dir=run.path, data=tmp_path / "test").out)
    assert min(summary[one] for one in figures) > 0.85

    whole = zoo.load_model(run.path)
    for step in run.steps()[-2:]:
        run.set_aside(run.checkpoint(step))
    run.update(finished=False)
    assert f"Resuming from step {run.steps()[-1]}" in cli(f"{command} train", **flags).err
    assert_same_model(zoo.load_model(run.path), whole)

    printed = cli(
        f"{command} predict",
        model_dir=run.path,
        data=write_csv(inputs, tmp_path / "new", quoting=1),
    ).out
    whole.export(tmp_path / "export")
    export = tf.saved_model.load(str(tmp_path / "export"))
    signature = export.signatures["serving_default"]
    request = {
        column: tf.constant(padded([list(map(str, one)) for one in inputs[column]], ""))
        if column == "seen"
        else tf.constant(inputs[column].astype(str if spec.dtype == tf.string else "f4").tolist())
        for column, spec in signature.structured_input_signature[1].items()
    }
    served, predicted = signature(**request), pd.read_csv(io.StringIO(printed))
    assert not any(op.type.startswith("Zoo") for op in signature.graph.get_operations())
    for column in predicted.filter(like="score"):
        np.testing.assert_allclose(served[column], predicted[column], atol=1e-5)
    if name == "tagger":
        assert served["span"].numpy().tolist() == [[b"ab"], [b""], [b"b"]]
        assert json.loads(predicted["spans"][0]) == [
            {"start": 1, "end": 3, "type": "P", "span": "ab"}
        ]
    if name == "rocket":
        assert {21, 4} & {size for one in export.dense for size in one.shape} == {4}


@pytest.mark.slow
@pytest.mark.parametrize("name", RETRIEVAL)
def test_a_retrieval_model_learns_resumes_and_exports(name, cli, tmp_path):
    (views, items), run = view_log(600, items=320), ModelDir(tmp_path / "run")
    flags = RETRIEVAL[name] | {"embed_size": 16, "negatives": 64, "store": "flat", "epochs": 2}
    flags |= {"user": "user", "item": "item", "time": "time", "ignore": "price"}
    flags |= {"train": write_csv(views, tmp_path / "views"), "model_dir": run.path}
    flags |= {"items": write_csv(items, tmp_path / "items"), "batch_size": 200}
    flags |= {"checkpoint_steps": 20, "keep_checkpoints": 100}
    assert json.loads(cli(f"{name} train", **flags).out)["val_recall@10"] > 0.3

    whole = zoo.load_model(run.checkpoint(run.steps()[-1]))
    assert_same_model(*(type(whole)(whole.schema, store="flat") for _ in range(2)))  # By the seed.
    for step in run.steps()[1:]:  # For a tree, that is before it is built.
        run.set_aside(run.checkpoint(step))
    run.update(finished=False)
    assert "Resuming from step 20" in cli(f"{name} train", **flags).err
    assert_same_model(zoo.load_model(run.checkpoint(run.steps()[-1])), whole)

    whole.describe(items=pd.DataFrame({"item": range(200), "genre": "war"}))
    whole.export(tmp_path / "export")
    export, views = tf.saved_model.load(str(tmp_path / "export")), views[views["user"] < 12]
    for options in ({}, {"where": ["genre=crime"]}):
        served = served_lists(lambda n, one: export.signatures[n](**one), views, 8, **options)
        expected = whole.recommend(views, 8, **options)
        assert len(expected) == 12 * 8 and expected.merge(views).empty
        np.testing.assert_allclose(served["score"], expected["score"], atol=1e-4)
        is_old = expected["item"].str.startswith("film")  # The new ones are all equal.
        assert served["item"][is_old].tolist() == expected["item"][is_old].tolist()
    assert b"Zoo" not in (tmp_path / "export/saved_model.pb").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("name", ENCODERS)
def test_an_encoder_learns_and_resumes(name, cli, tmp_path):
    """test_bert.py has their exports, which take word pieces."""
    if name == "bert":
        write_csv(reviews(600), tmp_path / "train"), write_csv(reviews(99, 1), tmp_path / "test")
    else:
        write_data(name, tmp_path)
    run = ModelDir(tmp_path / "run")
    flags = ENCODERS[name] | {"train": tmp_path / "train", "model_dir": run.path, "store": "flat"}
    flags |= {"encoder": tiny("bert"), "learning_rate": 0.01, "checkpoint_steps": 50}
    cli(f"{name} train", keep_checkpoints=20, **flags)
    assert (
        json.loads(cli(f"{name} eval", model_dir=run.path, data=tmp_path / "test").out)["f1"] > 0.85
    )
    whole = zoo.load_model(run.path)
    for step in run.steps()[2:]:
        run.set_aside(run.checkpoint(step))
    run.update(finished=False)
    assert "Resuming from step 50" in cli(f"{name} train", **flags).err
    assert_same_model(zoo.load_model(run.path), whole)
