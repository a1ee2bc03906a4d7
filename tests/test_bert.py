"""`zoo bert` and `zoo tagger --encoder`, from files to a server."""

import gzip
import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn import metrics
from tokenizers import Tokenizer

import zoo
from tests.encoders import reviews, tiny
from tests.servers import Client
from tests.support import padded, zoo_process
from zoo.artifacts.loaded import LoadedExport
from zoo.core.errors import InputError
from zoo.data.kept import read_text
from zoo.models.weights import named_weights

PAIR = ["review", "reply"]


@pytest.fixture(scope="module")
def trained():
    """The label is whether the text is good and the shop is `a`."""
    frame = reviews(600).assign(y=lambda f: f["y"] & (f["shop"] == "a"))
    schema = zoo.Schema.infer(frame, "y", text=PAIR, features=["shop", "price"])
    model = zoo.models.Bert(schema, encoder=tiny("bert"), learning_rate=2e-3, max_length=16)
    model.build_weights()
    before = {name: one.numpy() for name, one in named_weights(model).items()}
    model.fit(frame[:400], epochs=8, verbose=0)
    return model, frame[400:], before


def test_every_weight_moves_and_the_text_meets_the_ids(trained):
    model, test, before = trained
    assert len(before) > 30
    assert [n for n, one in named_weights(model).items() if (one == before[n]).numpy().all()] == []
    figures, said = model.evaluate(test, verbose=0, return_dict=True), model.predict(test) > 0.5
    assert figures["accuracy"] > 0.95
    noisy = test.assign(y=test["y"] ^ (np.arange(len(test)) % 5 == 0))
    figures = model.evaluate(noisy, verbose=0, return_dict=True)
    oracles = metrics.accuracy_score, metrics.f1_score, metrics.matthews_corrcoef
    for name, oracle in zip(("accuracy", "f1", "mcc"), oracles, strict=True):
        assert figures[name] == pytest.approx(oracle(noisy["y"], said))
    assert {*model.importance(test)["feature"][:2]} == {"shop", "review, reply"}
    dataset = tf.data.Dataset.from_tensor_slices({n: one.tolist() for n, one in test.items()})
    np.testing.assert_allclose(model.predict(dataset.batch(50)), model.predict(test), atol=1e-5)


def test_an_export_takes_pieces_with_stock_tensorflow_and_raw_text_with_ours(
    trained, tmp_path, caplog
):
    model, test = trained[0], trained[1][:4].copy()
    test["review"] = ["", "[SEP] good", "é 好 " * 30, "bad"]
    expected = model.predict(test)[:, 0]
    np.testing.assert_allclose(model.predict(test, batch_size=1)[:, 0], expected, atol=1e-6)
    assert caplog.text.count("over 16 pieces") == 1
    model.export(tmp_path)
    assert b"Zoo" not in (tmp_path / "saved_model.pb").read_bytes()

    others = {
        "shop": tf.constant(test["shop"].tolist()),
        "price": tf.constant(test["price"], "float"),
    }
    texts = {name: tf.constant(test[name].tolist()) for name in PAIR}
    served = LoadedExport(tmp_path).call("serving_default", others | texts)
    np.testing.assert_allclose(served["score"], expected, atol=1e-5)

    tokenizer = Tokenizer.from_file(str(tmp_path / "assets.extra/tokenizer.json"))
    tokenizer.encode_special_tokens = True
    encoded = tokenizer.encode_batch([*test[PAIR].itertuples(index=False, name=None)])
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    pieces = {
        n: tf.constant(padded([getattr(e, own) for e in encoded], 0)) for n, own in names.items()
    }
    export = tf.saved_model.load(str(tmp_path))
    np.testing.assert_allclose(
        export.signatures["serving_default"](**others, **pieces)["score"], expected, atol=1e-5
    )

    (tmp_path / "assets.extra/tokenizer.json").write_text(
        Tokenizer.from_file(str(tiny("t5") / "tokenizer.json")).to_str()
    )
    with pytest.raises(InputError, match="not the tokenizer that the model was exported with"):
        LoadedExport(tmp_path)


@pytest.mark.slow
def test_a_run_needs_its_encoder_no_more_and_is_served(cli, tmp_path):
    encoder, run = shutil.copytree(tiny("distilbert"), tmp_path / "encoder"), tmp_path / "run"
    frame = reviews(300).assign(y=lambda f: np.where(f["y"], "yes, good", "no"))
    frame.to_csv(data := tmp_path / "data.csv", index=False)
    flags = {"train": data, "valid": data, "text": "review", "label": "y", "task": "multiclass"}
    summary = json.loads(
        cli("bert train", encoder=encoder, learning_rate=0.003, model_dir=run, **flags).out
    )
    assert summary["val_mcc"] > 0.9
    shutil.rmtree(encoder)
    cli("data convert", input=data, config=run / "schema.yaml", output=tmp_path / "shards")
    again = {"init_checkpoint": run, "model_dir": tmp_path / "next", "train": tmp_path / "shards"}
    assert "--encoder cannot change" in cli("bert train", encoder="x", fails=True, **again).err
    assert "'reply'" in cli("bert train", text="reply", fails=True, **again).err
    cli("bert train", epochs=1, **again)
    cli(f"report {run}", output=tmp_path / "report.html")
    assert "mcc" in (tmp_path / "report.html").read_text()
    cli("bert export", model_dir=run, publish=tmp_path / "served")
    expected, again = (
        pd.read_csv(io.StringIO(cli("bert predict", model_dir=one, data=data).out))
        for one in (run, tmp_path / "served")
    )
    pd.testing.assert_frame_equal(expected, again, atol=1e-5)
    with zoo_process("serve", model=tmp_path / "served", port=0, rest_api_port=0) as process:
        try:
            client = Client(json.loads(process.stdout.readline()))
            status, answer = client.ask("~:predict", {"instances": frame["review"][:3].tolist()})
            assert status == 200
            found = pd.DataFrame(answer["predictions"])
            assert found["class"].tolist() == expected["class"][:3].tolist()
            np.testing.assert_allclose(found["score"], expected["score"][:3], atol=1e-5)
            described = client.ask("~/metadata")[1]["metadata"]["signature_def"]["signature_def"]
            assert [*described["serving_default"]["inputs"]] == ["review"]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("words", "flags", "message"),
    [
        ("bert train", {}, "name the column of the text with --text"),
        ("bert train", {"text": "reveiw"}, "did you mean 'review'"),
        ("bert train", {"text": "review,reply,shop"}, "one text or a pair"),
        ("bert train", {"text": "review", "max_length": 99}, "reads at most 32 pieces"),
        ("bert train", {"text": "review", "optimizer": "sgd"}, "needs a --learning_rate"),
        ("bert train", {"text": "review", "accumulate": 32}, "too much for the 24 steps"),
        ("tagger train", {"dropout": 0.2}, "dropout: does not apply with --encoder"),
    ],
)
def test_mistakes_get_messages(words, flags, message, cli, tmp_path):
    reviews(50).to_csv(tmp_path / "data.csv", index=False)
    flags = flags | {"train": tmp_path / "data.csv", "label": "y", "model_dir": tmp_path / "run"}
    assert message in cli(words, encoder=tiny("bert"), fails=True, **flags).err


@pytest.mark.parametrize("name", ["CoLA", "MRPC", "RTE", "STS-B"])
def test_glue_reads_as_it_is_shipped(name, real_data):
    for path in (real_data / "glue" / name).glob("*.tsv.gz"):
        lines = gzip.decompress(path.read_bytes()).decode().splitlines()[name != "CoLA" :]
        source = zoo.Files(path).open()
        first, *_ = columns = list(source.sample().columns)
        found = pd.concat(
            one for _, one in read_text(source, zoo.Schema([zoo.Feature(first)]), columns)
        )
        assert [b"\t".join(row).decode() for row in found.to_numpy()] == lines


@pytest.mark.parametrize("cells", [['"Yes" he said'], ["no"] * 300 + ['say "hi"'], ["two\nlines"]])
def test_a_copy_of_glue_with_quoting_stays_a_quoted_file(cells, tmp_path):
    frame = pd.DataFrame({"index": "1", "sentence1": cells * 2, "sentence2": "a", "label": "0"})
    frame.to_csv(tmp_path / "rte.tsv", sep="\t", index=False)
    assert zoo.Files(tmp_path / "rte.tsv").open().sample().equals(frame.astype(object))


@pytest.mark.slow
def test_a_tagger_finds_spans_in_characters_all_through_a_long_text(tmp_path):
    random, parts = (
        np.random.RandomState(0),
        [("\u200b", "O"), ("was", "O"), ("xyz", "B-P"), ("film", "B-Q")],
    )
    chosen = [
        [parts[at] for at in random.randint(4, size=random.randint(1, 20))] for _ in range(300)
    ]
    frame = pd.DataFrame(
        [[*map(list, zip(*some, strict=True))] for some in chosen], columns=["tokens", "tags"]
    )
    model = zoo.models.Tagger(zoo.Schema.infer(frame), encoder=tiny("bert"), learning_rate=0.005)
    model.fit(frame, epochs=4, verbose=0)
    text = "\u200b  XYZ\twas   Film " * 40
    found = model.predict(["", text])
    assert found["span"].tolist() == ["XYZ", "Film"] * 40 and {*found["row"]} == {1}
    assert [text[one.start : one.end] for one in found.itertuples()] == found["span"].tolist()
    model.export(tmp_path)
    served = LoadedExport(tmp_path).call("serving_default", {"text": tf.constant(["", text])})
    assert served["start"][1].numpy().tolist() == found["start"].tolist()
