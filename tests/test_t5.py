"""Span corruption, and `zoo t5`."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.encoders import oracle, tiny
from tests.support import assert_same_model
from zoo.artifacts.loaded import LoadedExport
from zoo.artifacts.model_dir import ModelDir
from zoo.core.errors import InputError
from zoo.data.corpus.indexed import corpus_files
from zoo.data.corpus.writer import Chunk, write_corpus
from zoo.data.reader import BatchReader
from zoo.data.units import Position

SMALL = {"embed_size": 32, "blocks": 1, "heads": 2, "max_length": 16}
SENTENCES = ["the cat sat on a mat", "my dog ran in parks", "some birds fly over big trees"]


def write_text(path, lines=3000):
    path.write_text("\n".join(np.random.RandomState(0).choice(SENTENCES, lines)))
    return path


def write_indexed(path, values, words):
    write_corpus(
        path, [Chunk(np.array(values), np.array([len(values)]))], [w.encode() for w in words]
    )
    return path


def pairs_of(model, source, epoch=0, **order):
    reader = BatchReader(source, model.schema, 7)
    reader.position = Position(epoch)
    return [
        pair
        for batch in reader.read(**order)
        for pair in zip(
            *(np.split(one.ids, one.offsets[1:-1]) for one in map(batch.pieces.of_type, (0, 1))),
            strict=True,
        )
    ]


def rebuilt(inputs, targets, tokenizer):
    assert inputs[-1] == targets[-1] == tokenizer.end
    marks = np.flatnonzero(np.isin(targets, tokenizer.sentinels))
    assert targets[marks].tolist() == tokenizer.sentinels[: len(marks)]
    assert marks[0] == 0 and marks[-1] == len(targets) - 2 and np.diff(marks).min() > 1
    spans = {span[0]: span[1:] for span in np.split(targets[: marks[-1]], marks[1:-1])}
    text = [int(one) for piece in inputs[:-1] for one in spans.pop(piece, [piece])]
    assert not spans
    return text


@pytest.mark.parametrize(
    ("words", "size", "settings"),
    [
        (50, 1 + 16 * 200, {}),
        (70_000, 5000, {"max_length": 128}),
        (300, 4100, {"max_length": 2000, "noise": 0.5, "span_length": 1}),  # It has 100 sentinels.
        (50, 403, {"max_length": 8, "noise": 0.95}),
    ],
)
def test_every_text_can_be_rebuilt(words, size, settings, tmp_path):
    values = np.r_[words - 1, np.random.RandomState(size).randint(words, size=size - 1)]
    corpus = write_indexed(tmp_path / "c.idx", values, [f"w{one}" for one in range(words)])
    model = zoo.models.T5(corpus, **SMALL | {"embed_size": 2} | settings)
    source, length = model.open_corpus(corpus), model.settings.max_length
    texts = [one.tolist() for one in np.split(values, range(length, size, length))]
    pairs = pairs_of(model, source)
    assert [rebuilt(*pair, model.tokenizer) for pair in pairs] == texts
    shuffled = pairs_of(model, source, 1, shuffle=True, seed=5)
    assert sorted(rebuilt(*pair, model.tokenizer) for pair in shuffled) == sorted(texts)
    masked = ~np.isin(pairs[0][1][:-1], model.tokenizer.sentinels)
    assert masked.sum() == round(model.settings.noise * length)


def test_the_masks_follow_from_the_seed_the_epoch_and_the_position(tmp_path):
    corpus = write_indexed(tmp_path / "c.idx", [*range(16)] * 50, "abcdefghijklmnop")
    model = zoo.models.T5(corpus, **SMALL)

    def masks(*epoch, **order):
        return sorted(
            tuple(one) for one, _ in pairs_of(model, model.open_corpus(corpus), *epoch, **order)
        )

    assert masks(1, seed=2) == masks(1, seed=2, shuffle=True) != masks(2, seed=2) != masks(2)
    assert len({*masks()}) > 5 and masks(1, scoring=True) == masks(2, scoring=True)


@pytest.mark.parametrize(
    ("values", "words", "message"),
    [
        ([3, 0], ["<pad>", "</s>", "<unk>", "bad"], "piece 3 is 'bad' there and 'good' here"),
        ([3, 200], None, "record 1 holds 200, which is no piece of text here"),
        ([3, 50], None, "record 1 holds 50"),  # A sentinel.
    ],
)
def test_another_vocabulary_is_refused_before_the_first_step(values, words, message, cli, tmp_path):
    corpus = write_indexed(tmp_path / "c.idx", values, words or [*map(str, range(256))])
    for file in () if words else corpus_files(corpus)[2:]:  # As Megatron leaves it.
        file.unlink()
    said = cli(
        "t5 train", train=corpus, encoder=tiny("t5"), model_dir=tmp_path / "run", fails=True
    ).err
    assert message in said and not ModelDir(tmp_path / "run").steps()
    if not words:
        with pytest.raises(InputError, match="does not name its vocabulary"):
            zoo.models.T5(corpus)


def test_a_blank_gets_the_pieces_that_transformers_finds_likeliest():
    model = zoo.models.T5(encoder=tiny("t5"))
    first, second, *_ = model.tokenizer.sentinels
    filled = model.predict(["good ___ ___", "the ___ was good"])["filled"][1]
    assert filled.startswith("the ") and filled.endswith(" was good")
    asked, answer = model.tokenizer.plain(["the was good", filled[4:-9]])
    logits = oracle("TFT5ForConditionalGeneration", tiny("t5"))(
        np.array([[asked[0], first, *asked[1:], model.tokenizer.end]]),
        labels=np.array([[first, *answer, second]]),
    ).logits.numpy()[0, 1:-1]
    assert answer and (3 + logits[:, 3:10].argmax(1)).tolist() == answer  # Those are its words.

    given = {
        "output_ids": tf.constant([[first, 3, 4, second, 6, model.tokenizer.end, 5]]),
        "score": 0,
    }
    found = model.tokenizer.finish({"text": tf.constant(["[MASK]:  ___."])}, given)
    assert found["filled"].numpy().tolist() == [b"good bad:  film."]


@pytest.mark.slow
def test_it_learns_resumes_fills_blanks_and_exports(cli, tmp_path):
    run, text = ModelDir(tmp_path / "run"), write_text(tmp_path / "text")
    flags = SMALL | {"train": text, "valid": text, "model_dir": run.path, "vocab_size": 450}
    flags |= {
        "epochs": 2,
        "batch_size": 8,
        "accumulate": 2,
        "learning_rate": 0.01,
        "dropout": 0.01,
    }
    flags |= {"checkpoint_steps": 101, "keep_checkpoints": 100, "noise": 0.5, "span_length": 8}
    summary = json.loads(cli("t5 train", **flags).out)
    assert summary["val_masked_loss"] < summary["val_unigram_entropy"] / 2

    whole = zoo.load_model(run.checkpoint(run.steps()[-1]))
    for step in (step for step in run.steps() if step > 303):  # In the midst of an accumulation.
        run.set_aside(run.checkpoint(step))
    run.update(finished=False)
    assert "Resuming from step 303" in cli("t5 train", **flags).err
    assert_same_model(zoo.load_model(run.checkpoint(run.steps()[-1])), whole)

    asked = ["the cat ___ on a mat", "some [MASK] fly over <extra_id_0> trees", "no blank", ""]
    (tmp_path / "asked").write_text("\n".join(asked) + "\n")
    printed = cli("t5 predict", model_dir=run.path, data=tmp_path / "asked").out
    found = pd.read_csv(io.StringIO(printed), keep_default_na=False)
    patterns = ["the cat [a-z ]+ on a mat", "some [a-z ]+ fly over [a-z ]+ trees", *asked[2:]]
    assert all(re.fullmatch(*pair) for pair in zip(patterns, found["filled"], strict=True))
    cli("t5 export", model_dir=run.path, output=tmp_path / "export")
    served = LoadedExport(tmp_path / "export").call(
        "serving_default", {"text": tf.constant(asked[:1])}
    )
    assert served["filled"].numpy().tolist() == [found["filled"][0].encode()]
    np.testing.assert_allclose(served["score"], found["score"][:1], atol=1e-5)
    cli(f"report {run.path}", output=tmp_path / "report.html")
    assert "masked_loss" in (tmp_path / "report.html").read_text()
    assert zoo.models.T5(run.path / "corpus.idx", **SMALL).tokenizer.plain(
        asked
    ) == whole.tokenizer.plain(asked)
