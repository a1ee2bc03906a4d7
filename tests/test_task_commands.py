"""`--task` from training to serving, through the commands."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.servers import serving
from tests.support import labelled_log, write_csv

LOG = labelled_log(2000)
SMALL = {"features": "item,user", "embed_size": 4, "hidden_units": 8, "learning_rate": 0.02}
SMALL |= {"batch_size": 50, "epochs": 2, "store": "flat"}
TASKS = {"price": "regression", "colour": "multiclass"}


@pytest.fixture
def files(tmp_path):
    return write_csv(LOG[:1600], tmp_path / "train.csv"), write_csv(
        LOG[1600:], tmp_path / "test.csv"
    )


def table(printed):
    return pd.read_csv(io.StringIO(printed.out))


@pytest.mark.parametrize(
    ("label", "metric", "chart"),
    [("price", "r2", "mean label"), ("colour", "accuracy", "precision")],
)
@pytest.mark.slow
def test_it_is_compared_and_reported(label, metric, chart, cli, files, tmp_path):
    run, weak, served = (tmp_path / name for name in ("run", "weak", "served"))
    flags = SMALL | {"train": files[0], "label": label, "task": TASKS[label]}
    cli("deepctr train", model_dir=run, valid=files[1], **flags)
    cli("deepctr train", model_dir=weak, publish=served, **flags | {"features": "user"})
    alone = json.loads(cli("deepctr eval", model_dir=run, data=files[1]).out)
    options = {"model_dir": run, "data": files[1], "slice": "weight"}
    found, of_export = (
        json.loads(cli("deepctr eval", baseline=one, **options).out) for one in (weak, served)
    )
    assert {name: found[name] for name in alone} == pytest.approx(alone, rel=1e-4)
    assert of_export["baseline"] == pytest.approx(found["baseline"], abs=1e-4)
    assert found["difference"][metric]["low"] > 0.3
    assert found["slices"].keys() == {"1", "2", "3"}

    cli(f"report {run} {weak}", data=files[1], output=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert f"{alone[metric]:.4f}" in page and chart in page and "ROC" not in page


@pytest.mark.slow
def test_mmoe_trains_and_serves_a_click_a_number_and_a_class(cli, files, tmp_path):
    flags = SMALL | {"label": "click,price,colour", "task": "price:regression,colour:multiclass"}
    run, served = tmp_path / "run", tmp_path / "served"
    cli("mmoe train", train=files[0], model_dir=run, publish=served, **flags)
    found = json.loads(cli("mmoe eval", model_dir=run, data=files[1]).out)
    assert min(found["auc"], found["price/r2"], found["colour/accuracy"]) > 0.8

    predicted = table(cli("mmoe predict", model_dir=run, data=files[1]))
    shares = [f"score_colour_{name}" for name in ("blue", "green", "red")]
    assert list(predicted) == ["score", "score_price", "class_colour", "score_colour", *shares]
    np.testing.assert_allclose(predicted["score_colour"], predicted[shares].max(axis=1))
    exported = table(cli("mmoe predict", model_dir=served, data=files[1]))
    pd.testing.assert_frame_equal(exported, predicted, rtol=1e-4)

    request = LOG[1600:][["item", "user"]].astype(str).to_dict("list")
    with serving(served) as client:
        answered = pd.DataFrame(client.scores(request))
        classes = client.rpc(request)["class_colour"].string_val
    pd.testing.assert_frame_equal(answered[list(predicted)], predicted, rtol=1e-4)
    assert [one.decode() for one in classes] == predicted["class_colour"].tolist()


@pytest.mark.parametrize("label", TASKS)
def test_every_format_gives_the_same_labels(label, cli, files, tmp_path):
    LOG[:1600].to_parquet(tmp_path / "train.parquet")
    columns = {"label": label, "task": TASKS[label], "features": "item,user"}
    cli("data convert", input=files[0], output=tmp_path / "shards", **columns)
    cli(
        "deepctr train",
        train=tmp_path / "shards",
        model_dir=tmp_path / "run",
        store="flat",
        epochs=1,
    )
    found = [
        json.loads(cli("deepctr eval", model_dir=tmp_path / "run", data=data, format=format).out)
        for format, data in [
            ("csv", files[0]),
            ("parquet", tmp_path / "train.parquet"),
            ("shards", tmp_path / "shards"),
        ]
    ]
    assert found[1:] == [pytest.approx(found[0], rel=1e-5)] * 2


@pytest.mark.parametrize(
    ("command", "flags", "message"),
    [
        ("deepctr", {"label": "price"}, "--task=regression"),
        ("deepctr", {"label": "colour"}, "--task=multiclass"),
        ("deepctr", {"label": "visits"}, "--task=regression"),
        ("deepctr", {"label": "colour", "task": "regression"}, "--task=multiclass"),
        ("deepctr", {"label": "price", "task": "multiclass"}, "--task=regression"),
        ("deepctr", {"label": "click", "loss": "huber"}, "--task=regression"),
        ("deepctr", {"label": "price", "task": "regresion"}, "'regression'"),
        ("lr", {"label": "price", "task": "regression"}, "use deepctr"),
    ],
)
def test_a_label_that_does_not_suit_names_the_task(command, flags, message, cli, files, tmp_path):
    flags = flags | {"train": files[0], "model_dir": tmp_path / "run", "features": "item"}
    assert message in cli(f"{command} train", fails=True, **flags).err


@pytest.mark.parametrize(("label", "cell"), [("price", "n/a"), ("price", "inf"), ("colour", "")])
def test_a_bad_label_is_named_with_its_line(label, cell, cli, tmp_path):
    frame = LOG.astype({label: str})
    frame.loc[1500, label] = cell
    flags = SMALL | {"train": write_csv(frame, tmp_path / "log.csv"), "task": TASKS[label]}
    printed = cli("deepctr train", fails=True, label=label, model_dir=tmp_path / "run", **flags)
    assert "line 1502" in printed.err
