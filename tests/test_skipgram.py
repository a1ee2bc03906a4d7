import io
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import zoo
from tests.support import STORES, assert_same_model, stock_scores, topic_sentences
from zoo.models import SkipGram

SMALL = {"embed_size": 16, "subsample": 0}
STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def sentences():
    return topic_sentences()


@pytest.fixture(scope="module")
def model(sentences):
    return trained(sentences)


@pytest.fixture
def text(sentences, tmp_path):
    (tmp_path / "text.txt").write_text("".join(" ".join(one) + "\n" for one in sentences))
    return tmp_path / "text.txt"


def trained(sentences, fit=None, **settings):
    model = SkipGram(**SMALL | settings)
    model.fit(sentences, verbose=0, **fit or {})
    return model


def same_topic(model):
    found = model.similar(model.vectors().index, top=5)
    return (found["query"].str[-3] == found["token"].str[-3]).mean()


@pytest.mark.parametrize("loss", ["negative_sampling", "nce"])
@pytest.mark.parametrize("noise", ["unigram", "uniform", "log_uniform", "file", "typed"])
def test_it_finds_planted_neighbours_and_says_so(loss, noise, sentences, tmp_path):
    tokens = sorted({token for one in sentences for token in one})
    weights = np.random.RandomState(0).uniform(1, 20, len(tokens))
    pd.DataFrame({"token": tokens, "weight": weights}).to_csv(tmp_path / "noise.csv", index=False)
    given = {"file": {"noise_file": tmp_path / "noise.csv"}, "typed": {"typed_negatives": True}}
    with warnings.catch_warnings():
        warnings.simplefilter("error", zoo.NotLearningWarning)
        model = trained(sentences, loss=loss, **given.get(noise, {"noise": noise}))
    history = model.history.history
    assert same_topic(model) > 0.99
    assert history["pair_auc"][-1] > 0.9  # With ten topics, the best is 0.95.
    assert history["moved"][0] > 0.9 > 0.2 > history["moved"][-1]
    assert history["loss"][-1] < history["loss"][0]


def test_quality_does_not_depend_on_the_batch_size(sentences):
    models = [trained(sentences, {"batch_size": size}) for size in (1, 10**7)]
    assert models[0].steps > 100 * models[1].steps
    small, large = (one.history.history for one in models)
    assert small["loss"][-1] == pytest.approx(large["loss"][-1], rel=0.01)
    assert small["pair_auc"][-1] == pytest.approx(large["pair_auc"][-1], abs=0.02)


def test_a_corpus_sorted_by_topic_trains_as_well(sentences):
    ordered = sorted(sentences, key=lambda one: one[0][-3])
    assert same_topic(trained(ordered, {"epochs": 1, "batch_size": 10_000})) > 0.99


@pytest.mark.parametrize("store", STORES)
def test_new_text_adds_tokens_and_leaves_the_absent_ones(store, model, sentences, tmp_path):
    model.save(tmp_path / "first")
    later = zoo.load_model(tmp_path / "first", store=store)
    before = later.vectors()
    some = [one for one in sentences if one[0][-3] in "01"]
    later.fit([[*one, f"a:new{one[0][-3]}00"] for one in some], verbose=0)
    after = later.vectors()
    assert set(after.index) - set(before.index) == {"a:new000", "a:new100"}
    absent = ~before.index.str[-3].isin(["0", "1"])
    pd.testing.assert_frame_equal(after.loc[before.index[absent]], before[absent], check_exact=True)
    own, other = later.predict({"token": ["a:new100"] * 2, "context": ["a:102", "a:002"]})
    assert own > other + 0.2


def test_a_little_new_text_does_not_take_over(sentences):
    model = trained(sentences)
    model.fit([["a:100", "b:new", "end"], ["a:102", "b:new"]] * 20, verbose=0)
    others = [f"a:{topic}00" for topic in range(2, 10)]
    found = model.similar(others, 1, "b")
    assert (found["token"].str[2] == found["query"].str[2]).all()
    assert found["score"].max() < 0.2  # Probabilities still, though `end` has no type.


def test_tokens_keep_their_case_and_integers_their_digits():
    big = 2**53
    sentences = [["Paris", "paris", big, big + 1, "7.0", 7, 7, "two words", "É"]] * 9
    assert len(trained(sentences).vectors()) == 7
    lowered = trained(sentences, lowercase=True)
    assert set(lowered.vectors().index) == {"paris", "7", str(big), str(big + 1), "two words", "é"}
    np.testing.assert_array_equal(lowered(tf.constant(["PARIS"])), lowered.vectors(["Paris"]))
    np.testing.assert_array_equal(lowered(np.array([big + 1])), lowered.vectors([big + 1]))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learning_rate": 0}, "nothing can be learned"),
        ({"num_neg_samples": 0}, "at least 1"),
        ({"min_count": 10**6}, "lower --min_count"),
        ({"subsample": 1e-9}, "would keep"),
        ({"noise_file": "x 1\n"}, "none of the corpus's tokens"),
        ({"noise_file": "a:000 1\n"}, "no weight in the noise"),
        ({"noise_file": "a:000 1\na:002 -1\n"}, "line 2: expected a token and a weight"),
    ],
)
def test_settings_that_cannot_learn_are_refused(settings, cause, sentences, tmp_path):
    if "noise_file" in settings:
        (tmp_path / "noise").write_text(settings["noise_file"])
        settings = {"noise_file": tmp_path / "noise"}
    with pytest.raises(zoo.InputError, match=cause):
        trained(sentences, **settings)


def test_text_that_cannot_teach_is_refused():
    with pytest.raises(zoo.InputError, match="no line holds more than one token, such as 'a,b'"):
        trained([["a,b"], ["b,c"]] * 9)
    with pytest.raises(zoo.InputError, match="no pair of tokens is left"):
        trained([[f"rare{number}", "ab"[number % 2]] for number in range(99)])
    with pytest.raises(zoo.InputError, match="needs tokens like `type:id`"):
        trained([["a", "b"]] * 9, typed_negatives=True)
    with pytest.raises(zoo.InputError, match="split sentences into lists"):
        trained(["one sentence", "and another"])


def test_a_run_that_learns_nothing_says_so_in_its_first_epoch(sentences):
    once = {"epochs": 1}
    with pytest.warns(zoo.NotLearningWarning, match="still random. Raise --learning_rate"):
        trained(sentences, once, learning_rate=1e-6)
    with pytest.warns(zoo.NotLearningWarning, match="not yet told from random"):
        unrelated = np.random.RandomState(0).zipf(1.3, [20_000, 10]) % 200
        trained(unrelated, once, noise="uniform")  # Frequency alone must not count as learning.
    with pytest.warns(zoo.NotLearningWarning, match="not yet told from random"):
        pairs = np.random.RandomState(0).randint(200, size=[50_000, 2])
        trained([[f"u:{user}", f"q:{query}"] for user, query in pairs])  # Nor must the types.
    with pytest.raises(zoo.TrainingError, match="learning rate is too high"):
        trained(sentences, once, learning_rate=30)


def test_similar_equals_gensim_which_loads_both_formats(model, tmp_path):
    for format in ("text", "binary"):
        model.save_vectors(tmp_path / format, format)
        loaded = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(
            tmp_path / format, binary=format == "binary"
        )
        assert loaded.index_to_key == model.vectors().index.tolist()
        np.testing.assert_array_equal(loaded.vectors, model.vectors())
    tokens, scores = zip(*loaded.most_similar("a:300", topn=500), strict=True)
    found = model.similar("a:300", 7)
    assert found["token"].tolist() == list(tokens[:7])
    np.testing.assert_allclose(found["score"], scores[:7], atol=1e-5)
    assert set(model.similar("a:300", 500, "b")["token"]) == {t for t in tokens if t[0] == "b"}
    with pytest.raises(zoo.InputError, match="did you mean 'a:300'"):
        model.similar("a;300")


@pytest.mark.parametrize("loss", ["negative_sampling", "nce"])
def test_across_types_the_score_is_the_probability(loss):
    chances, random = np.array([[0.6, 0.3, 0.1], [0.05, 0.15, 0.8]]), np.random.RandomState(0)
    seen = [(user, ad) for user in (0, 1) for ad in random.choice(3, 20_000, p=chances[user])]
    pairs = [[f"user:{user}", f"ad:{ad}"] for user, ad in random.permutation(seen)]
    one_thread = {"batch_size": 2000}  # So short a block is one task, and no update races.
    model = trained(pairs, one_thread, loss=loss, learning_rate=0.01)
    found = model.similar(["user:0", "user:1"], type="ad")
    np.testing.assert_allclose(found.pivot(index="query", columns="token"), chances, atol=0.02)


def test_evaluation_equals_gensim(model, tmp_path):
    random, tokens = np.random.RandomState(0), model.vectors().index
    model.save_vectors(tmp_path / "vectors")
    peer = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(
        tmp_path / "vectors"
    )
    asked = [list(random.choice(tokens, 3, replace=False)) for _ in range(200)]
    answers = [peer.most_similar([b, c], [a])[random.randint(2)][0] for a, b, c in asked]
    lines = [" ".join([*three, d]) for three, d in zip(asked, answers, strict=True)]
    (tmp_path / "analogies").write_text("\n".join([": all", *lines, "no such tokens here"]))
    rated = [f"{a}\t{b}\t{random.randint(4)}" for a, b, _ in asked]
    (tmp_path / "rated").write_text("\n".join(["# a comment", *rated]))
    found = model.evaluate([tmp_path / "analogies", tmp_path / "rated"])
    solved = peer.evaluate_word_analogies(tmp_path / "analogies")[0]
    assert found["analogies"] == {"analogy": pytest.approx(solved), "items": 200, "skipped": 1}
    spearman = peer.evaluate_word_pairs(tmp_path / "rated")[1][0]
    assert found["rated"]["spearman"] == pytest.approx(spearman, abs=1e-4)


@pytest.mark.slow
def test_the_export_answers_as_the_model_does(model, tmp_path):
    model.export(tmp_path / "export")
    pairs = {"token": ["a:100", "a:100", "absent"], "context": ["b:101", "b:201", "a:100"]}
    for scores in stock_scores(tmp_path / "export", serving_default=pairs):
        np.testing.assert_allclose(scores, model.predict(pairs)[:, 0], atol=1e-5)
    served = tf.saved_model.load(str(tmp_path / "export")).signatures
    asked = tf.constant(["a:100", "absent"])
    embedded = served["embed"](token=asked)
    np.testing.assert_allclose(embedded["vector"], model(asked), atol=1e-6)
    assert embedded["known"].numpy().tolist() == [True, False]
    for kind in ("", "b"):
        best = served["top_k"](token=asked, k=tf.constant(4), type=tf.constant(kind))
        expected = model.similar("a:100", 4, kind)
        assert best["tokens"].numpy().astype(str).tolist() == [list(expected["token"]), [""] * 4]
        np.testing.assert_allclose(best["scores"][0], expected["score"], atol=1e-5)


def test_the_commands(cli, text, tmp_path):
    run = {"model_dir": tmp_path / "run"}
    done = cli("skipgram train", train=text, **SMALL, **run)
    assert json.loads(done.out)["tokens"] == 200
    assert all(name in done.err for name in ("epoch 5/5", "loss", "pair_auc", "moved"))
    assert "nothing to do" in cli("skipgram train", train=text, **SMALL, **run).err

    (tmp_path / "queries").write_text("a:100\nabsent\nb:201\n")
    done = cli(
        "skipgram similar", queries=tmp_path / "queries", type="b", top=3, by="cosine", **run
    )
    found = pd.read_csv(io.StringIO(done.out))
    assert found["token"].str[:3].tolist() == ["b:1"] * 3 + ["b:2"] * 3
    assert "'absent'" in done.err
    first, second, third = found["token"][:3]
    (tmp_path / "seen").write_text(f"{first}\nabsent\na:100\t{second}\nb:201\t{third}\n")
    flags = {"query": "a:100", "type": "b", "top": 1, "by": "cosine", "exclude": tmp_path / "seen"}
    assert cli("skipgram similar", **flags, **run).out.split()[1].split(",")[1] == third

    (tmp_path / "pairs.csv").write_text(f"token,context\na:100,{found['token'][0]}\n")
    score = cli("skipgram predict", data=tmp_path / "pairs.csv", **run).out.split()[1]
    assert float(score) == pytest.approx(found["score"][0], abs=1e-5)

    cli("skipgram vectors", output=tmp_path / "board", format="projector", **run)
    listed = pd.read_csv(tmp_path / "board/metadata.tsv", sep="\t")
    vectors = zoo.load_model(run["model_dir"]).vectors(listed["token"])
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "board/vectors.tsv", "f4"), vectors)

    (tmp_path / "more.txt").write_text("a:100 fresh a:102\n" * 9)
    later = {"init_checkpoint": run["model_dir"], "model_dir": tmp_path / "later"}
    done = cli("skipgram train", train=tmp_path / "more.txt", **SMALL, **later)
    assert json.loads(done.out)["tokens"] == 201


@pytest.mark.slow
def test_on_one_thread_a_resumed_run_equals_a_whole_one(text, tmp_path):
    script = """
import sys, zoo
from zoo.solvers.skipgram.learning import Learner
def stopping(self, block, rate, step=Learner.step):
    if block.span[0] > 1.4: raise KeyboardInterrupt
    return step(self, block, rate)
def train(folder): zoo.main("skipgram", [*sys.argv[2:], f"--model_dir={sys.argv[1]}/{folder}"])
train("whole")
usual, Learner.step = Learner.step, stopping
try: train("resumed")
except SystemExit: Learner.step = usual
train("resumed")
"""
    flags = [
        "train",
        f"--train={text}",
        "--threads=1",
        "--batch_size=20000",
        "--checkpoint_steps=1",
    ]
    done = subprocess.run([sys.executable, "-c", script, tmp_path, *flags], capture_output=True)
    assert b"Resuming from step" in done.stderr
    whole, resumed = (zoo.load_model(tmp_path / name) for name in ("whole", "resumed"))
    assert_same_model(whole, resumed)
    np.testing.assert_array_equal(whole.lexicon.counts, resumed.lexicon.counts)


def test_a_stored_run_still_opens(cli):
    run = STORED / "skipgram_model_dir_v1"
    stored = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(
        STORED / "skipgram_vectors.txt"
    )
    np.testing.assert_array_equal(zoo.load_model(run).vectors(stored.index_to_key), stored.vectors)
    (verified,) = json.loads(cli("data verify", input=run).out).values()
    assert (verified["tokens"], verified["checksums"]) == (24, True)
