import itertools

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from seqeval import metrics

import zoo
from zoo.data.sentence_inputs import open_tagged
from zoo.data.spans import read_tags, spans_of, tag_names, tags_of
from zoo.data.tokens import split_text
from zoo.models.tagger import _may_follow


def test_the_crf_equals_brute_force():
    random, allowed = np.random.RandomState(0), _may_follow(tag_names(["X"]))
    crf, offsets = zoo.layers.CRF(allowed), tf.constant([0, 3, 3, 4, 8])
    crf.scores.assign(transitions := random.normal(size=[5, 5]).astype("f4"))
    emissions = (2 * random.normal(size=[8, 5])).astype("f4")
    best = crf.viterbi(emissions, offsets)
    found = crf(tf.constant(emissions), offsets, best)
    for at, (begin, end) in enumerate(itertools.pairwise(offsets.numpy())):
        scores = {
            path: emissions[np.arange(begin, end), path].sum()
            + transitions[(0, *path), (*path, 0)].sum()
            for path in itertools.product(range(5), repeat=end - begin)
            if allowed[(0, *path), (*path, 0)].all()
        }
        assert tuple(best[begin:end].numpy()) == max(scores, key=scores.get)
        expected = max(scores.values()) - np.logaddexp.reduce(list(scores.values()))
        assert float(found[at]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("backwards", [False, True])
def test_the_ragged_gru_equals_kerass_with_its_gradient(backwards):
    items, offsets = tf.random.stateless_normal([7, 3], [0, 1]), [0, 2, 2, 7]
    ours, theirs = (
        zoo.layers.GRU(4, backwards=backwards),
        zoo.keras.layers.GRU(4, return_sequences=True),
    )
    ours(items, tf.constant(offsets)), theirs(items[None])
    theirs.set_weights([ours.kernel, ours.recurrent, tf.zeros([2, 12])])
    way = slice(None, None, -1 if backwards else 1)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(items)
        found = tf.function(ours)(items, tf.constant(offsets))
        expected = tf.concat(
            [theirs(some[way][None])[0][way] for some in (items[:2], items[2:])], 0
        )
    np.testing.assert_allclose(found, expected, atol=1e-6)
    gradients = [tf.convert_to_tensor(tape.gradient(one, items)) for one in (found, expected)]
    np.testing.assert_allclose(*gradients, atol=1e-5)
    assert not np.any(ours(items, tf.constant(offsets), gates=tf.zeros([7])))


def test_spans_are_seqevals_even_in_broken_tags():
    random, names = np.random.RandomState(0), tag_names(["A", "B"])
    meanings = read_tags(names, False)
    for tags in random.choice(names, [500, 6]).tolist():
        ours = [
            (kind, start, end - 1) for start, end, kind in spans_of([meanings[t] for t in tags])
        ]
        assert ours == metrics.sequence_labeling.get_entities(tags)


@pytest.mark.slow
def test_metrics_are_seqevals_and_long_text_is_not_cut(real_data):
    train, test = (
        open_tagged(real_data / f"resume_ner/{name}.bmes.gz") for name in ("dev", "test")
    )
    model = zoo.models.Tagger(
        zoo.Schema.infer(train), embed_size=16, hidden_units=16, learning_rate=0.02, store="flat"
    )
    model.fit(train, epochs=2, verbose=0)
    found, texts = model.evaluate(test, verbose=0, return_dict=True), test.frame["text"].tolist()
    spans = model.predict(texts)
    tags = [
        tags_of(spans[spans["row"] == row][["start", "end", "type"]].to_numpy(), len(text))
        for row, text in enumerate(texts)
    ]
    truth = [one.split("\x02") for one in test.frame["tags"]]
    for name in ("precision", "recall", "f1"):
        assert 0.3 < found[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth, tags))
    whole = model.predict(text := "".join(texts[:100]))
    assert whole["end"].max() > len(text) - 100 > 2000
    assert all(
        text[start:end] == span for start, end, span in whole[["start", "end", "span"]].to_numpy()
    )


@pytest.mark.parametrize(
    "text",
    [
        "-DOCSTART- O\n\n张 x B-PER\n三 x I-PER\n去 x O\n京 x B-LOC\n\n\n去 x O\n",
        "张 B-PER\r\n三 E-PER\r\n去 O\r\n京 S-LOC\r\n\r\n去 O",
        "text_a\tlabel\n张\x02三\x02去\x02京\tPER-B\x02PER-I\x02O\x02LOC-B\n张\x02三\tPER-B\x02PER-I\n张\x02三\tO\x02O\n去\tO\n",
        "张三去京\tPER-B PER-I O LOC-B\n张三去京\tPER-B PER-I O LOC-B\n去\tO\n",
    ],
)
def test_each_format_is_detected_and_gives_the_same_tags(text, tmp_path):
    (tmp_path / "tagged").write_text(text, "utf-16")
    frame = open_tagged(tmp_path / "tagged").frame
    assert frame["tags"].iloc[[0, -1]].tolist() == ["B-PER\x02E-PER\x02O\x02S-LOC", "O"]
    assert frame["text"].iloc[[0, -1]].tolist() == ["张三去京", "去"]


@pytest.mark.parametrize(
    ("name", "types"), [("waybill_dev", "A1 A2 A3 A4 P T"), ("lac_queries", "LOC ORG PER TIME a")]
)
def test_the_real_formats(name, types, real_data):
    assert " ".join(zoo.Schema.infer(real_data / f"formats/{name}.txt.gz").entities).startswith(
        types
    )


def test_a_bad_tag_is_named_or_skipped(cli, tmp_path):
    (tmp_path / "bad").write_text("a B-X\nb O\n\n" * 20 + "a B-X\nb Z-X\n")
    flags = {"train": tmp_path / "bad", "model_dir": tmp_path / "run"}
    assert "bad, line 62: 'Z-X' is not a tag" in cli("tagger train", fails=True, **flags).err
    source = zoo.Files(tmp_path / "bad", None, 1, tmp_path / "skipped").open()
    assert len(source.sample()) == 20


def test_words_keep_inner_punctuation_and_their_places():
    tokens = split_text(tf.constant([" Zoë's (3.5 km),x ", "", "a"]), words=True)
    each = tf.range(tf.size(tokens.rows))
    found = tokens.by_text(tokens.spelled(each, each), each).to_list()
    assert found == [["Zoë's".encode(), b"(", b"3.5", b"km", b")", b",", b"x"], [], [b"a"]]
    assert tokens.place(tokens.begins, each).numpy().tolist() == [1, 7, 8, 12, 14, 15, 16, 0]


@pytest.mark.slow
def test_a_dataframe_of_words():
    frame = pd.DataFrame(
        {
            "tokens": [["red", "shoes", "size", "nine"]] * 64,
            "tags": [["B-C", "O", "B-S", "I-S"]] * 64,
        }
    )
    model = zoo.models.Tagger(
        zoo.Schema.infer(frame), hidden_units=8, learning_rate=0.05, store="flat"
    )
    model.fit(frame, epochs=5, validation_split=0.25, verbose=0)
    assert model.predict("red  shoes size nine")["span"].tolist() == ["red", "size nine"]


@pytest.mark.parametrize(
    "text",
    [
        "1\tin\tO\n2\tNew York\tB-LOC\n3\tBonn\tB-LOC\n",
        "in\tO\nNew York\tB-LOC\nBonn\tB-LOC\n",
        "in O\nNew York B-LOC\nBonn B-LOC\n",
        "in IN\tO\nNew York NNP\tB-LOC\nBonn NNP\tB-LOC\n",
        "1-1\t0-2\tin\tO\n1-2\t3-11\tNew York\tB-LOC\n1-3\t12-16\tBonn\tB-LOC\n",
        "w1\tin\tO\nw2\tNew York\tB-LOC\nw3\tBonn\tB-LOC\n",
        "in\tO\nNew York NNP\tB-LOC\nBonn NNP\tB-LOC\n\n" + "a DT\tO\nb NN\tO\n" * 3,
        "doc7 0 in IN O\ndoc7 1 New York NNP B-LOC\ndoc7 2 Bonn NNP B-LOC\n",
    ],
)
def test_the_token_is_found_whole_among_a_lines_columns(text, tmp_path):
    (tmp_path / "tagged").write_text(f"{text}\n{text}")
    assert open_tagged(tmp_path / "tagged").frame["tokens"][0] == ["in", "New York", "Bonn"]


@pytest.mark.slow
def test_raw_text_is_cut_as_the_tagged_tokens_were(tmp_path):
    sentences = [
        "the O|U.S. B-LOC|likes O|C++ B-LANG|. O",
        "New York B-LOC|'s O|C# B-LANG",
        "我们 O|住在 O|北京市 B-LOC|里面 O",
    ]
    text = "\n\n".join(one.replace(" B", "\tB").replace(" O", "\tO") for one in sentences * 30)
    (tmp_path / "tagged").write_text(text.replace("|", "\n"))
    schema = zoo.Schema.infer(tmp_path / "tagged")
    model = zoo.models.Tagger(schema, hidden_units=8, learning_rate=0.05, dropout=0.1, store="flat")
    model.fit(tmp_path / "tagged", epochs=8, verbose=0)
    assert model.evaluate(tmp_path / "tagged", verbose=0, return_dict=True)["f1"] == 1
    found = model.predict(["the U.S. likes C++.", "New York's C#", "我们住在北京市里面"])
    assert found["span"].tolist() == ["U.S.", "C++", "New York", "C#", "北京市"]
