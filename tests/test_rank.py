"""Ranking: its losses and metrics on paper and against scikit-learn, and groups that stay whole."""

import collections
import itertools
import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from sklearn.metrics import average_precision_score, ndcg_score

import zoo
from tests.support import as_rows, local_cluster, write_csv, write_shards
from zoo.data.formats import shard_file, text
from zoo.data.inputs import open_source
from zoo.data.reader import Batching, BatchReader
from zoo.data.units import Order, Position
from zoo.engine.cluster.batches import BatchJobs
from zoo.engine.cluster.worker_reading import offer_windows
from zoo.ops.library import stock_ops
from zoo.ops.rank_loss import rank_loss
from zoo.tasks.metrics import exact_metric
from zoo.tasks.scored import Scored

SCHEMA = zoo.Schema(
    [zoo.Feature("words", "ids", "query"), zoo.Feature("document"), zoo.Feature("row")],
    ["grade"],
    group="query",
    graded=True,
)


def judged(queries, longest=12, seed=0):
    """A document's grade follows its number, on top of a level of the query's own."""
    random = np.random.RandomState(seed)
    query = np.repeat(random.permutation(queries), random.randint(1, longest, queries))
    document = random.randint(9, size=len(query))
    columns = {"query": query, "words": [[q % 5, 7] for q in query], "document": document}
    return pd.DataFrame(columns | {"row": range(len(query)), "grade": document // 3 + query % 2})


def loss_and_gradient(scores, *rest):
    scores = tf.constant(scores, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(scores)
        loss = rank_loss(scores, *rest)
    return np.r_[loss, tf.convert_to_tensor(tape.gradient(loss, scores))]


def test_the_losses_on_paper():
    rest = np.float32([2, 0, 1]), np.ones(3, np.float32), np.int64([5, 5, 6])
    slope = 1 / (1 + np.exp(-1))
    ranknet = np.array([np.log(1 + np.e), -slope, slope, 0])
    np.testing.assert_allclose(loss_and_gradient([0, 1, 9], *rest, "ranknet"), ranknet, 1e-6)
    swap = 1 - 1 / np.log2(3)
    np.testing.assert_allclose(
        loss_and_gradient([0, 1, 9], *rest, "lambdarank"), swap * ranknet, 1e-6
    )


@pytest.mark.parametrize("loss", ["ranknet", "lambdarank"])
def test_the_loss_equals_its_twin(loss):
    random, frame = np.random.RandomState(0), judged(40)
    scores, weights = random.randint(5, size=(2, len(frame))).astype(np.float32) / 2
    inputs = scores, frame["grade"].to_numpy(np.float32), weights, frame["query"].to_numpy(), loss
    with stock_ops():
        expected = loss_and_gradient(*inputs)
    np.testing.assert_allclose(loss_and_gradient(*inputs), expected, rtol=1e-5, atol=1e-5)


def test_the_metrics_equal_scikit_learns_with_ties_and_scattered_groups():
    random = np.random.RandomState(0)
    frame = judged(60).groupby("query").filter(lambda group: len(group) > 1)
    frame = frame.assign(score=random.randint(6, size=len(frame)), grade=frame["grade"] // 2 * 2)
    frame = frame.sample(frac=1, random_state=0)
    groups = [(group["grade"], group["score"]) for _, group in frame.groupby("query")]
    scored = Scored(
        *frame[["score", "grade"]].to_numpy(float).T, np.ones(len(frame)), frame["query"].to_numpy()
    )
    ndcg = [ndcg_score([2**grades - 1], [scores], k=3) for grades, scores in groups]
    precision = [average_precision_score(g > 0, s) if g.any() else 0 for g, s in groups]
    passed = [1 / (1 + np.sum(s[g == 0] >= s[g > 0].max())) if g.any() else 0 for g, s in groups]
    assert 0 in ndcg
    for name, each in {"ndcg@3": ndcg, "map": precision, "mrr": passed}.items():
        assert exact_metric(name)(scored) == pytest.approx(np.mean(each))


def whole_batches(data, batch_size, **order):
    reader = BatchReader(
        open_source(data), SCHEMA, batch_size, batching=Batching(whole_groups=True)
    )
    return list(reader.read(**order))


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(text, "WINDOW_BYTES", 1)
    monkeypatch.setattr(shard_file, "_BLOCK_VALUES", 20)
    monkeypatch.setattr(shard_file, "_FILE_BYTES", 3000)
    monkeypatch.setattr("zoo.data.formats.shards._BLOCKS_IN_ORDER", 2)


@pytest.mark.parametrize("kind", ["frame", "files", "shards"])
def test_a_group_is_never_cut(kind, tmp_path, small_windows):
    frame = judged(30, longest=40)
    data = frame.sample(frac=1, random_state=0) if kind == "frame" else tmp_path
    if kind == "files":
        for start in range(0, len(frame), 15):
            write_csv(frame[start : start + 15], tmp_path / f"{start:04}.csv")
    elif kind == "shards":
        write_shards(frame, SCHEMA, tmp_path)
    batches = whole_batches(data, 16, shuffle=True)
    runs = [b.groups.numpy()[np.diff(b.groups, prepend=-1) != 0] for b in batches]
    assert sorted(np.concatenate(runs)) == list(range(30))
    rows = sorted(as_rows(batches, SCHEMA), key=lambda row: row["row"])
    expected = frame[["words", "grade"]].to_dict("records")
    assert [{name: row[name] for name in ("words", "grade")} for row in rows] == expected


@pytest.mark.parametrize("kind", ["parquet", "shards"])
def test_workers_read_each_group_once_and_whole(kind, tmp_path, small_windows):
    frame, data = judged(10, longest=30), tmp_path / f"data.{kind}"
    if kind == "shards":
        write_shards(frame, SCHEMA, data)
    else:  # Some groups span a whole job.
        frame.to_parquet(data, row_group_size=6)
    offer_windows()
    reader = BatchReader(open_source(data), SCHEMA, 8, batching=Batching(whole_groups=True))

    def groups(batches):
        sizes = (collections.Counter(batch.groups.numpy().tolist()) for batch in batches)
        return [pair for one in sizes for pair in one.items()]

    read, jobs = BatchJobs(reader, local_cluster(2)).plan(Order(shuffle=True), Position())
    read, jobs, spec = tf.function(read, autograph=False), list(jobs), reader.portable_spec
    found = [groups(map(spec.with_tensors, read(*arguments))) for arguments, _ in jobs]
    assert len(jobs) >= 3
    assert sorted(itertools.chain(*found)) == list(frame.groupby("query").size().items())
    reader.position = jobs[-3][1]  # One process resumes the cluster's checkpoint.
    assert sorted(groups(reader.read(shuffle=True))) == sorted(itertools.chain(*found[-2:]))


def test_scattered_groups_in_files_and_missing_keys_are_refused(tmp_path):
    for name in "ab":
        write_csv(judged(5), tmp_path / f"{name}.csv")
        write_shards(judged(5), SCHEMA, tmp_path / f"{name}.shards")
    for pattern in ("*.csv", "*.shards"):
        with pytest.raises(zoo.InputError, match=r"do not stand together.*convert --group"):
            whole_batches(tmp_path / pattern, 16)
    with pytest.raises(zoo.InputError, match="`query`: a sample has no group key"):
        whole_batches(judged(5).assign(query=None), 16)


def test_the_linear_scorer_takes_one_step_for_each_group():
    frame = judged(25)
    schema = SCHEMA.replace(features=[zoo.Feature("document")])
    model = zoo.models.Ranker(schema, solver="adagrad", learning_rate=0.2)
    model.fit(frame, epochs=1, batch_size=20, shuffle=False, verbose=0)
    weights, squares = np.zeros([2, 9])
    for _, group in frame.groupby("query", sort=False):
        rest = group["grade"].to_numpy(np.float32), np.ones(len(group), np.float32)
        with stock_ops():
            found = loss_and_gradient(
                weights[group["document"]], *rest, group["query"].to_numpy(), "lambdarank"
            )
        gradient = np.bincount(group["document"], found[1:], 9)
        squares += gradient**2
        weights -= 0.2 * gradient / np.sqrt(0.1 + squares)
    np.testing.assert_allclose(model.predict({"document": range(9)})[:, 0], weights, atol=1e-5)


@pytest.mark.parametrize(("scorer", "loss"), [("linear", "ranknet"), ("deep", "lambdarank")])
@pytest.mark.slow
def test_it_learns_a_planted_order_and_exports_its_scores(scorer, loss, cli, tmp_path):
    train, test = (write_csv(judged(200, seed=n), tmp_path / f"{n}.csv") for n in range(2))
    flags = {"label": "grade", "group": "query", "features": "document", "epochs": 3, "valid": test}
    run = tmp_path / "run"
    summary = json.loads(
        cli("rank train", train=train, model_dir=run, scorer=scorer, loss=loss, **flags).out
    )
    found = json.loads(cli("rank eval", model_dir=run, data=test).out)
    assert set(found) == {"samples", "ndcg@10", "map", "mrr"}
    assert found["ndcg@10"] == pytest.approx(summary["val_ndcg@10"])
    assert found["ndcg@10"] == pytest.approx(
        judged(200, seed=1).groupby("query")["grade"].any().mean()
    )
    assert "ndcg@1" in json.loads(cli("rank eval", model_dir=run, data=test, metrics="ndcg@1").out)
    cli("rank export", model_dir=run, output=tmp_path / "1")
    served = tf.saved_model.load(str(tmp_path / "1"))
    scores = served.signatures["serving_default"](document=tf.constant(["0", "8"]))["score"]
    np.testing.assert_allclose(
        scores, zoo.load_model(run).predict({"document": [0, 8]})[:, 0], 1e-5
    )


def test_the_query_is_no_feature_of_the_linear_scorer_unless_it_is_crossed():
    schema = SCHEMA.replace(features=[zoo.Feature("query"), zoo.Feature("document")])
    assert zoo.models.Ranker(schema).schema.input_columns == ["document"]
    crossed = schema.replace(crosses=["query:document"])
    assert zoo.models.Ranker(crossed).schema == crossed


def test_data_without_pairs_and_misplaced_grades_and_settings_are_named(tmp_path):
    frame = judged(20)
    with pytest.warns(zoo.NotLearningWarning, match="no pair to learn from"):
        zoo.models.Ranker(SCHEMA.replace(group="row")).fit(frame, epochs=1, verbose=0)
    with pytest.raises(zoo.InputError, match="needs each sample's query"):
        zoo.models.Ranker(SCHEMA.replace(group=None))
    with pytest.raises(zoo.InputError, match="hidden_units: does not apply"):
        zoo.models.Ranker(SCHEMA, hidden_units=[4])
    write_shards(frame, SCHEMA, tmp_path)
    for data, message in ((frame, "is not a label"), (tmp_path, "for `rank` or --task")):
        with pytest.raises(zoo.InputError, match=message):
            zoo.models.LogisticRegression(SCHEMA).fit(data, verbose=0)
